import pytest

from plainlearn import Ridge


class WithBadDefault(Ridge):
    def __init__(self, alpha=-1.0):
        super().__init__(alpha=alpha)


class WithOptions(Ridge):
    def __init__(self, **options):
        super().__init__(**options)

    def get_params(self, deep=True):
        return {"alpha": self.alpha}


@pytest.mark.parametrize("model", [WithBadDefault(), WithOptions(alpha=-1.0)])
def test_the_parameters_of_a_subclass_are_checked(model):
    with pytest.raises(ValueError, match="'alpha' parameter"):
        model.fit([[0], [1]], [0, 1])
