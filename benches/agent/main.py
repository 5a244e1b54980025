"""Measures the agent beside its peers. Exits with 1 if a bound is missed. See docs/benchmark.md."""

import argparse
import os
import sys
from collections.abc import Callable
from pathlib import Path

import burst
import costs
import delays
import devices
import endurance
import scale
from contenders import Contender, Nfd, Numawatch, Rte
from lab.measure import Bounds, progress, verdict

PARTS: dict[str, Callable[[list[Contender], float], Bounds]] = {
    "delays": delays.run,
    "costs": costs.run,
    "burst": lambda _, effort: burst.run(effort),
    "scale": lambda _, effort: scale.run(effort),
    "devices": lambda _, effort: devices.run(effort),
    "endurance": lambda _, effort: endurance.run(effort),
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="benches/agent/run", description=__doc__)
    parser.add_argument("--rte", metavar="PROGRAM", help="resource-topology-exporter")
    parser.add_argument("--nfd", metavar="PROGRAM", help="nfd-topology-updater")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--effort", type=float, default=1, help="0.1 takes a tenth of the samples")
    parser.add_argument("--relative-to", type=Path, default=Path(), help=argparse.SUPPRESS)
    args = parser.parse_args()

    contenders: list[Contender] = [Numawatch()]
    for peer, program in ((Rte, args.rte), (Nfd, args.nfd)):
        if program:
            path = args.relative_to / program
            if not (path.is_file() and os.access(path, os.X_OK)):
                parser.error(f"{program} is not a program")
            contenders.append(peer(path))

    bounds: Bounds = {}
    for part in args.only:
        progress(part)
        bounds |= PARTS[part](contenders, args.effort)
    return verdict(bounds)


if __name__ == "__main__":
    sys.exit(main())
