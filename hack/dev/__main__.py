"""The commands behind the Makefile and the scripts in hack/."""

import argparse
import sys
from pathlib import Path

from hack.dev import builders, demo, images, publish, registries, releases, suite
from hack.dev.lifecycle import deploy, down, undeploy, up
from hack.dev.shell import DevError


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(prog="python -m hack.dev", description=__doc__)
    commands = top.add_subparsers(required=True)

    command = commands.add_parser(
        "up", help="start the cluster and install the release in namespace rollyard"
    )
    command.set_defaults(run=lambda _: up(releases.toolchains()))
    command = commands.add_parser("down", help="stop the cluster and remove its state")
    command.set_defaults(run=lambda _: down())
    commands.add_parser("demo", help=demo.__doc__).set_defaults(run=lambda _: demo.run())
    commands.add_parser("test", help=suite.__doc__).set_defaults(run=lambda _: suite.test())
    for name, tests in ("test-unit", suite.test_unit), ("test-real", suite.test_real):
        command = commands.add_parser(name, help=tests.__doc__)
        command.add_argument("parts", nargs="*", metavar="PART")
        command.set_defaults(run=lambda given, tests=tests: tests(given.parts))
    commands.add_parser("lint", help="lint, types and import layers").set_defaults(run=lambda _: suite.lint())

    command = commands.add_parser(
        "deploy", help="build this checkout and install it in a namespace of its own"
    )
    command.add_argument("namespace")
    command.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="as for helm")
    command.add_argument("--no-wait", action="store_true")
    command.add_argument("--remove", action="store_true", help="uninstall it and delete the namespace")
    command.set_defaults(
        run=lambda given: (
            undeploy(given.namespace)
            if given.remove
            else deploy(given.namespace, [f"--set={value}" for value in given.set], wait=not given.no_wait)
        )
    )

    command = commands.add_parser(
        "image", help="build and load images/NAME or hack/images/NAME, and print it"
    )
    command.add_argument("names", nargs="+", metavar="NAME")
    command.add_argument(
        "--push", action="store_true", help="to the cluster's registry, as a base for builds"
    )
    command.set_defaults(
        run=lambda given: print(
            *map(registries.publish if given.push else images.ensure, given.names), sep="\n"
        )
    )
    command = commands.add_parser("release", help=publish.__doc__)
    command.add_argument("registry")
    command.add_argument("--toolchains", nargs="*", metavar="PRESET", help="by default, all but claude-code")
    command.add_argument("--out", type=Path, default=Path("dist"))
    command.set_defaults(run=lambda given: publish.release(given.registry, given.toolchains, given.out))
    command = commands.add_parser("load-image", help="put an OCI or Docker image archive on the node")
    command.add_argument("archive", type=Path)
    command.set_defaults(run=lambda given: print(builders.load_archive(given.archive), end=""))
    return top


if __name__ == "__main__":
    arguments = parser().parse_args()
    try:
        arguments.run(arguments)
    except DevError as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
