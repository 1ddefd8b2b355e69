"""`clutter submit`: another command, as a job on a cluster."""

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from clutterlib.cli import terminal
from clutterlib.cli.jobs import jobs_among
from clutterlib.errors import UsageError

if TYPE_CHECKING:
    from clutterlib.pipelines.submit import WorkingFolder

COMMANDS = ("scan", "train", "tune", "evaluate")

app = typer.Typer()


@app.command(context_settings={"allow_interspersed_args": False})
def submit(
    context: typer.Context,
    words: Annotated[list[str], Argument(metavar="-- scan|train|tune|evaluate ...")],
    address: Annotated[str, Option(metavar="URL", help="The cluster's dashboard, such as http://127.0.0.1:8265.")],
    wait: Annotated[bool, Option(help="Follow the job's log, and return its exit status.")] = True,
) -> None:
    """Run a command on a Ray cluster, with the local jobs, labels, radar descriptions and bundles that it names."""
    if words[0] not in COMMANDS:
        raise UsageError(f"{words[0]}: not a command that can be submitted. Choose from {', '.join(COMMANDS)}.")
    root: Any = context.find_root().command
    parsed = root.commands[words[0]].make_context(words[0], words[1:], parent=context)
    if parsed.params["address"]:
        raise UsageError(
            f"--address {parsed.params['address']}: a job runs on the cluster that it is sent to. Drop it."
        )
    if not parsed.params["out"]:
        raise UsageError("--out: a job's own folder is not kept. Give a URI, or a folder that all nodes share.")
    from clutterlib.pipelines.submit import JobClient, WorkingFolder

    with tempfile.TemporaryDirectory() as folder:
        arguments = [words[0], "--address=auto", *_for_the_cluster(parsed, WorkingFolder(Path(folder)))]
        client = JobClient(address)
        job = client.submit(arguments, Path(folder))
    terminal.say(f"Job: {job}")
    if wait:
        try:
            raise typer.Exit(client.follow(job, terminal.say))
        except KeyboardInterrupt:
            terminal.say(f"The job goes on. To end it: ray job stop --address {address} {job}")
            raise


def _for_the_cluster(parsed: Any, working_folder: "WorkingFolder") -> list[str]:
    """The command's words again, with the paths that the cluster must be given."""
    options = []
    arguments = []
    jobs = jobs_among(parsed.params.get("words"), parsed.params.get("data"))
    for parameter in parsed.command.params:
        if parsed.get_parameter_source(parameter.name).name != "COMMANDLINE":
            continue
        given = parsed.params[parameter.name]
        for value in given if isinstance(given, list | tuple) else [given]:
            if parameter.param_type_name == "argument":
                arguments.append(
                    working_folder.job(value) if value in jobs else working_folder.rewritten("paths", value)
                )
            elif parameter.is_flag:
                options.append(parameter.opts[0])
            else:
                sent = (
                    working_folder.setting(value)
                    if parameter.name == "settings"
                    else working_folder.rewritten(parameter.name, value)
                )
                options.append(f"{parameter.opts[0]}={sent}")
    return [*options, "--", *arguments]
