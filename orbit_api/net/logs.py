"""Servers log to standard error: readably on a terminal, and as JSON lines anywhere else."""

import sys

import structlog


def configure_logs() -> None:
    renderer = (
        structlog.dev.ConsoleRenderer(repr_native_str=True)
        if sys.stderr.isatty()
        else structlog.processors.JSONRenderer()
    )
    structlog.configure(
        processors=[structlog.processors.add_log_level, structlog.processors.TimeStamper(fmt="iso"), renderer],
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
    )
