"""The course's advice as functions of any estimator and arrays: what is wrong, and what next?"""
