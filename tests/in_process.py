"""Runs the commands in the test's own process, which saves the second that each takes to start."""

import gc
import io
import sys
from contextlib import redirect_stderr, redirect_stdout
from subprocess import CompletedProcess
from unittest.mock import patch

import filecheck.main

from sfumato.tools import cli, opt

PROGRAMS = {"sfumato": cli.main, "sfumato-opt": opt.main, "filecheck": filecheck.main.main}


def run_program(words, stdin=""):
    words = [str(word) for word in words]
    output, errors = io.StringIO(), io.StringIO()
    status = 0
    with (
        patch.object(sys, "argv", words),
        patch.object(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin.encode()), "utf-8")),
        patch.object(gc, "freeze"),  # A command never collects again, but the tests go on.
        redirect_stdout(output),
        redirect_stderr(errors),
    ):
        try:
            PROGRAMS[words[0]]()
        except SystemExit as stop:
            status = stop.code or 0
            if isinstance(status, str):
                print(status, file=errors)
                status = 1
    return CompletedProcess(words, status, output.getvalue(), errors.getvalue())
