"""What the user sees of a run: a bar on a terminal, and plain lines anywhere else."""

import sys
import time
from contextlib import suppress

from tqdm import tqdm

from competitor.figures import short
from competitor.monitoring.events import Fault, Note, Turn, Validation
from competitor.monitoring.journal import Journal
from envfarm.commandline import printable

LINE_SECONDS = 10.0
MOST_DETAILED = 5  # faults that are told with their tracebacks
_NO_OUTPUT = OSError, ValueError, AttributeError  # a pipe or terminal that has closed, or none


def say(text: str, quiet: bool = False, urgent: bool = False) -> None:
    """Output that nobody reads never stops a run. What is `urgent` is said even when `quiet`."""
    stream = sys.stderr if quiet else sys.stdout
    if stream and (urgent or not quiet):
        with suppress(*_NO_OUTPUT):
            tqdm.write(text, stream)
            stream.flush()


class Progress:
    def __init__(self, journal: Journal, steps: int, total: int, quiet: bool = False) -> None:
        self._journal, self._total, self._quiet = journal, total, quiet
        self._last = time.monotonic(), steps
        self._detailed: set[str] = set()
        self._bar = None
        with suppress(*_NO_OUTPUT):
            if not quiet and sys.stdout.isatty():
                self._bar = tqdm(
                    total=total,
                    initial=steps,
                    file=sys.stdout,
                    unit=" steps",
                    dynamic_ncols=True,
                    smoothing=0.02,
                    bar_format="{percentage:3.0f}%|{bar}| {n}/{total}, {desc}, {rate_fmt}, "
                    "{remaining} left",
                    desc=self._recent(),
                )

    def on_note(self, note: Note) -> None:
        say(note.text, self._quiet, note.urgent)

    def on_validation(self, v: Validation) -> None:
        if v.score is not None:
            scores = {"actor": v.score, "ensemble": v.ensemble, "best": v.best}
            known = [f"{name} {short(s)}" for name, s in scores.items() if s is not None]
            if v.results:
                won, lost = (sum(one[n] for one in v.results.values()) for n in ("wins", "losses"))
                known += [f"won {won} and lost {lost}"]
            elif (solved := v.figures["solved"]) is not None:
                known += [f"solved {solved:.0%}"]
            self.tell(v.step, f"validation: {', '.join(known)}")

    def on_fault(self, fault: Fault) -> None:
        count, (cause, *details) = self._journal.faults, fault.cause.splitlines()
        where = "\n".join(line for line in details if line.lstrip().startswith("File "))
        new = bool(details) and where not in self._detailed and len(self._detailed) < MOST_DETAILED
        if new or count <= 10 or count % 100 == 0:
            self.tell(fault.step, f"fault {count}, episode cut. {cause}")
        if new:
            self._detailed.add(where)
            say("\n".join(f"  {printable(line)}" for line in details), self._quiet, urgent=True)

    def on_tick(self, turn: Turn) -> None:
        then, steps_then = self._last
        if self._bar is not None:
            with suppress(*_NO_OUTPUT):
                self._bar.set_description_str(self._recent(), refresh=False)
                self._bar.update(turn.step - self._bar.n)
        elif time.monotonic() - then >= LINE_SECONDS and turn.step > steps_then:
            self._last = time.monotonic(), turn.step
            speed = (turn.step - steps_then) / (time.monotonic() - then)
            left = tqdm.format_interval((self._total - turn.step) / speed)
            line = f"{turn.step}/{self._total}: {self._recent()}, {speed:.1f} steps/s, {left} left"
            say(f"step {line}", self._quiet)

    def on_close(self, turn: Turn) -> None:
        if self._bar is not None:
            self.on_tick(turn)
            with suppress(*_NO_OUTPUT):
                self._bar.close()

    def tell(self, step: int, text: str) -> None:
        say(f"step {step}: {printable(text)}", self._quiet)

    def _recent(self) -> str:
        value = self._journal.recent_return
        return "return -" if value is None else f"return {short(value)}"
