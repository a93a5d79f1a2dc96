"""The commands. Each turns its flags into one call in ``plainlearn.evaluate``."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import plainlearn
from plainlearn import evaluate as jobs
from plainlearn.cli.application import command
from plainlearn.cli.options import (
    Answers,
    Drop,
    File,
    Keep,
    ModelFile,
    RowsOut,
    Scheduler,
    Seed,
    Target,
    Task,
    Top,
    flag,
    parse_settings,
)

Session = Any  # cli.session.Session, which would import Rich


@command
def compare(
    session: Session,
    file: Annotated[str | None, Argument(metavar="FILE", help="By default, a sample.")] = None,
    target: Target = None,
    save: Annotated[str | None, flag("Fit the winner to the table, and save it.", "MODEL")] = None,
    report: Annotated[str | None, flag("Write the result as a web page.", "HTML")] = None,
    task: Task = None,
    drop: Drop = None,
    keep: Keep = None,
    group: Annotated[str | None, flag("Keep each group's rows in one fold.", "COLUMN")] = None,
    time: Annotated[str | None, flag("Learn from the past, test on the future.", "COLUMN")] = None,
    models: Annotated[list[str] | None, flag("Try only these, as in tree,forest.", "NAMES")] = None,
    metric: Annotated[
        str | None, flag("balanced_accuracy, accuracy, auc, f1; rmse, mae, r2.", "NAME")
    ] = None,
    folds: Annotated[int, Option(help="Folds of cross-validation.", metavar="N", min=2)] = 5,
    tune: Annotated[bool, flag("Search a few settings of each model.", None, "--tune")] = False,
    all_rows: Annotated[bool, flag("Never learn from a sample.", None, "--all-rows")] = False,
    scheduler: Scheduler = None,
    seed: Seed = 0,
    **reading: Any,
) -> Any:
    """Rank the models that suit a table, by cross-validation."""
    session.will_write(save, file)
    session.will_write(report, file)
    if save and report and Path(save).resolve() == Path(report).resolve():
        raise ValueError(f"--save and --report both name {save}. Give each a file of its own.")
    session.start("Reading", scheduler)
    if file is None:
        session.tell("This was a sample of wines. Try: plainlearn compare FILE --target COLUMN")
    result = jobs.compare(
        file,
        target,
        task=task,
        drop=drop,
        keep=keep,
        group=group,
        time=time,
        models=",".join(models or ()),
        metric=metric,
        folds=folds,
        tune=tune,
        all_rows=all_rows,
        seed=seed,
        progress=session.progress,
        **reading,
    )
    if save is not None:
        session.progress(f"Fitting {result.winner}", 1)
        fitted = result.fitted
        plainlearn.save(fitted.model, save)
        rows = "all" if fitted.n_rows == result.n_rows else "a sample (it is slow) of"
        sentence = f"Saved {fitted.title()} to {save}, fitted on {rows} {fitted.n_rows:,} rows."
        if result.task == "classification" and not hasattr(fitted.model, "predict_proba"):
            sentence += " It gives classes, but no probabilities."
        session.tell(sentence, saved=save, saved_rows=fitted.n_rows, settings=fitted.settings)
    if report is not None:
        session.progress("Writing the report", 1)
        from plainlearn.report import write_report  # Matplotlib is slow to import

        write_report(result, report)
        session.tell(f"Wrote the report to {report}.", report=report)
    return result


@command
def fit(
    session: Session,
    file: File,
    model: Annotated[str, flag("One of: plainlearn models.", "NAME")],
    out: Annotated[str, flag("Where to save the model.", "MODEL")],
    target: Target = None,
    settings: Annotated[
        list[str] | None, flag("Change a parameter. Repeatable.", "KEY=VALUE", "--set")
    ] = None,
    task: Task = None,
    drop: Drop = None,
    keep: Keep = None,
    stream: Annotated[bool, flag("For a table too large for memory.", None, "--stream")] = False,
    scheduler: Scheduler = None,
    seed: Seed = 0,
    **reading: Any,
) -> Any:
    """Fit one model to a table, and save it."""
    session.will_write(out, file)
    changes = parse_settings(settings or [])
    session.start("Fitting", scheduler)
    result = jobs.fit_table(
        file,
        target,
        model,
        changes,
        task=task,
        drop=drop,
        keep=keep,
        seed=seed,
        stream=stream,
        progress=session.progress,
        **reading,
    )
    plainlearn.save(result.model, out)
    session.tell(f"Saved it to {out}.", saved=out)
    return result


@command
def predict(
    session: Session,
    model: ModelFile,
    file: File,
    out: Annotated[str, flag("Where to write the rows; by default, a pipe.", "CSV")] = "-",
    **reading: Any,
) -> Any:
    """Add a saved model's predictions to a table of any size."""
    session.will_write(out, model, file, is_csv=True)
    session.start("Predicting")
    fitted = plainlearn.load(model)
    return jobs.predict_file(fitted, file, out, progress=session.progress, **reading)


@command
def evaluate(
    session: Session, model: ModelFile, file: File, target: Answers = None, **reading: Any
) -> Any:
    """Score a saved model on new rows whose answers are known."""
    session.start("Scoring")
    return jobs.assess(plainlearn.load(model), file, target, **reading)


@command
def explain(
    session: Session,
    model: ModelFile,
    file: Annotated[str | None, Argument(metavar="FILE", help="Rows to try it on.")] = None,
    target: Answers = None,
    top: Top = 10,
    depth: Annotated[int, Option(help="Levels of a tree to show.", metavar="N", min=1)] = 3,
    **reading: Any,
) -> Any:
    """Show what drives a saved model's predictions."""
    session.start("Explaining")
    return jobs.explain(plainlearn.load(model), file, target, top=top, depth=depth, **reading)


@command
def inspect(session: Session, file: File, **reading: Any) -> Any:
    """Show how a file is read, and what is in each column."""
    return jobs.inspect_table(file, **reading)


@command
def cluster(
    session: Session,
    file: File,
    k: Annotated[int | None, flag("How many clusters; by default, the elbow.", "N", "--k")] = None,
    out: RowsOut = None,
    drop: Drop = None,
    keep: Keep = None,
    seed: Seed = 0,
    **reading: Any,
) -> Any:
    """Group similar rows, and describe each group."""
    session.will_write(out, file, is_csv=True)
    session.start("Clustering")
    result = jobs.find_clusters(file, k, drop=drop, keep=keep, seed=seed, **reading)
    return _with_rows_written(session, result, out)


@command
def project(
    session: Session,
    file: File,
    target: Annotated[str | None, flag("Classes to keep apart, by LDA.", "COLUMN")] = None,
    method: Annotated[str | None, flag("pca, or lda (the default with --target).", "NAME")] = None,
    components: Annotated[int, Option(help="How many axes.", metavar="N", min=1)] = 2,
    out: RowsOut = None,
    drop: Drop = None,
    keep: Keep = None,
    **reading: Any,
) -> Any:
    """Map the rows onto a few axes, by PCA or LDA."""
    session.will_write(out, file, is_csv=True)
    session.start("Projecting")
    result = jobs.project_table(
        file,
        target,
        method=method,
        components=components,
        drop=drop,
        keep=keep,
        **reading,
    )
    return _with_rows_written(session, result, out)


@command
def anomalies(
    session: Session,
    file: File,
    top: Top = 10,
    out: RowsOut = None,
    drop: Drop = None,
    keep: Keep = None,
    **reading: Any,
) -> Any:
    """List the oddest rows, and the columns that make them odd."""
    session.will_write(out, file, is_csv=True)
    session.start("Looking for odd rows")
    result = jobs.find_anomalies(file, top, drop=drop, keep=keep, **reading)
    return _with_rows_written(session, result, out)


@command
def recommend(
    session: Session,
    file: File,
    user: Annotated[str, flag("Who to recommend for.", "ID")],
    top: Top = 10,
    user_column: Annotated[str | None, flag("Who gave each rating.", "COLUMN")] = None,
    item_column: Annotated[str | None, flag("What they rated.", "COLUMN")] = None,
    rating_column: Annotated[str | None, flag("The rating.", "COLUMN")] = None,
    seed: Seed = 0,
    **reading: Any,
) -> Any:
    """Suggest items for a user, from a table of ratings."""
    session.start("Learning from the ratings")
    columns = {
        "user_column": user_column,
        "item_column": item_column,
        "rating_column": rating_column,
    }
    return jobs.recommend_items(file, user, top, seed=seed, **columns, **reading)


@command
def models(
    session: Session,
    name: Annotated[str | None, Argument(metavar="NAME", help="Show its parameters.")] = None,
) -> Any:
    """List the models, or one model's parameters."""
    return jobs.list_models(name)


@command
def course(
    session: Session,
    folder: Annotated[str, Argument(metavar="FOLDER", help="Your copy of the data files.")],
    plots: Annotated[str, Option(help="Where to save plots.", metavar="FOLDER")] = "course-plots",
    no_plots: Annotated[bool, flag("Draw nothing.", None, "--no-plots")] = False,
    exercise: Annotated[list[int] | None, flag("Run only this one. Repeatable.", "N")] = None,
) -> Any:
    """Run Andrew Ng's exercises, beside the published figures."""
    session.start("Looking for the files")
    from plainlearn.course import run_course

    return run_course(
        folder, plots=None if no_plots else plots, exercises=exercise, progress=session.progress
    )


def _with_rows_written(session: Session, result: Any, out: str | None) -> Any:
    from plainlearn.tables import write_csv

    if out is not None:
        write_csv(result.rows, out)
    if out not in (None, "-"):
        session.tell(f"Wrote {result.n_rows:,} rows to {out}.", out=out)
    return result
