"""`ruleengine calibrate`."""

import sys
from argparse import Namespace

import jax

import ruleengine.jax
from ruleengine.cli import files
from ruleengine.cli.status import FINE
from ruleengine.errors import InputError

_MOST_CPU_DEVICES = 256


def calibrate(options: Namespace) -> int:
    if not 2 <= options.cpu_devices <= _MOST_CPU_DEVICES:
        raise InputError(f"--cpu-devices must be from 2 to {_MOST_CPU_DEVICES}")
    jax.config.update("jax_num_cpu_devices", options.cpu_devices)
    print(f"measuring on {jax.device_count()} {jax.default_backend()} devices", file=sys.stderr)
    files.write_all({options.output: ruleengine.jax.calibrate(repeats=options.repeats)})
    return FINE
