"""`rank` and `init`: value files once, and fix a market for the service."""

import asyncio
import secrets
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import pyarrow as pa
import typer
from rich.console import Console
from rich.progress import Progress

import valuation
from stream_app.cli.inputs import Inputs, calibrate_market, open_inputs
from stream_app.cli.options import Files, Json, Name, OptionalMarketFile, Settings, grouped
from stream_app.cli.output import emit, printable, progress, say, tracked
from stream_app.files import Source
from stream_app.intake import Intake
from stream_app.market import Market, check_name, load_vendors, refuse_existing, save_market
from stream_app.terminal import leaderboard
from stream_app.web.report import render_csv, render_report
from valuation.errors import InputError
from valuation.kernel.calibration import SAMPLE_ROWS
from valuation.messages import Valuation

SEED_BITS = 63  # The most that a TOML integer holds.


def register(app: typer.Typer) -> None:
    """Add this module's commands."""
    app.command()(rank)
    app.command()(init)


@grouped
def rank(
    files: Files,
    settings: Settings,
    market: OptionalMarketFile = None,
    exact: Annotated[
        bool, typer.Option("--exact", help="Compute the kernel sums exactly. Time grows with rows squared.")
    ] = False,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write a self-contained HTML report.")
    ] = None,
    csv: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write the table as CSV.")] = None,
    json: Json = False,
) -> None:
    """Value vendors' files once. The same files give the same answer.

    Example: `feedworth rank acme.csv bolt.parquet --trusted mine.csv --report ranking.html`
    """
    for path in filter(None, (report, csv)):
        _check_folder(path)
        _refuse_other_content(path)
    result = _rank(open_inputs(files, settings, market), exact=exact, device=settings.device)
    if json:
        emit(result)
    else:
        Console().print(leaderboard(result))
    for target, render in ((report, render_report), (csv, render_csv)):
        if target:
            target.write_text(render(result), encoding="utf-8", newline="")
            say(f"Wrote {target}")


@grouped
def init(
    name: Name,
    settings: Settings,
    files: Annotated[
        list[Path] | None, typer.Argument(metavar="[FILE]...", help="One for each vendor, as for `rank`.")
    ] = None,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="Where to write the market file.")
    ] = Path("market.toml"),
    broker: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Sample the market's topics instead of files.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace an existing market file.")] = False,
) -> None:
    """Write a market file: the columns, their scaling, the bandwidths, the reference and a secret seed.

    Example: `feedworth init acme.csv bolt.csv --trusted mine.csv --name homes -o market.toml`
    """
    check_name(name)
    _check_folder(output)
    if not force:
        refuse_existing(output)
    if bool(files) == bool(broker):
        raise InputError("give either vendors' files or --broker HOST:PORT to calibrate from.")
    seed = secrets.randbits(SEED_BITS)
    if broker:
        samples, has_trusted = _sample_broker(broker, name, settings)
        market = calibrate_market(samples, settings, name=name, seed=seed)
    else:
        market, has_trusted = open_inputs(files or [], settings, name=name, seed=seed).market, False
    reference = market.policy.reference or ("trusted" if has_trusted or settings.trusted else "uniform")
    market = market.model_copy(update={"policy": market.policy.model_copy(update={"reference": reference})})
    save_market(market, output, overwrite=force)
    typer.echo(printable(_summary(market, output)))
    if settings.calibration.seed is not None:
        say("A seed that you chose may be guessed. Leave out --seed where vendors could gain by cheating.")


@dataclass
class _Feed:
    """A source's batches as the market's encoder expects them, with a progress bar."""

    source: Source
    vendor: str | None
    intake: Intake
    bars: Progress

    def __iter__(self) -> Iterator[pa.Table]:
        return (self.intake.prepare(self.vendor, table) for table in tracked(self.source, self.bars))


def _rank(inputs: Inputs, *, exact: bool, device: str | None) -> Valuation:
    market = inputs.market
    if market.policy.reference == "trusted" and not inputs.trusted:
        raise InputError(
            "the reference is `trusted`: add --trusted FILE, or choose another with --reference."
        )
    intake = Intake(market, device)
    with progress() as bars:
        bars.add_task(f"Ranking {len(inputs.vendors)} vendors", total=None)
        result = valuation.rank(
            {vendor: _Feed(source, vendor, intake, bars) for vendor, source in inputs.vendors.items()},
            trusted=inputs.trusted and _Feed(inputs.trusted, None, intake, bars),
            features=valuation.FeatureMap(market.calibration, device),
            exact=exact,
            market=market.name,
            **market.buyer_policy.model_dump(),
        )
    vendors = [
        entry.model_copy(update={"rejections": entry.rejections + inputs.vendors[entry.vendor].rejections})
        for entry in result.vendors
    ]
    return result.model_copy(update={"vendors": vendors})


def _check_folder(path: Path) -> None:
    """Refuse now what would fail only after the work is done."""
    if path.is_dir() or not path.parent.is_dir():
        raise InputError(f"cannot write {path}: name a file in a folder that exists.")


def _refuse_other_content(path: Path) -> None:
    """Guard against `rank --csv a.csv b.csv c.csv`, which would replace a vendor's file."""
    if path.is_file():
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            start = file.read(len("<!doctype html")).lower()
        if start and not start.startswith(("<!doctype html", '"vendor","rank')):
            raise InputError(f"{path} exists and is not an earlier result. Remove it, or write elsewhere.")


def _sample_broker(broker: str, name: str, settings: Settings) -> tuple[dict[str, pa.Table], bool]:
    from stream_app.kafka.connection import Connection
    from stream_app.kafka.sample import sample_topics

    vendors = load_vendors(settings.calibration.vendors) if settings.calibration.vendors else {}
    topics = {vendor: entry.topic for vendor, entry in vendors.items() if entry.topic}
    with progress() as bars:
        bars.add_task("Sampling the topics", total=None)
        sampling = sample_topics(Connection(broker), name, rows=SAMPLE_ROWS, own_topics=topics)
        samples, trusted = asyncio.run(sampling)
    say(f"Sampled {sum(map(len, samples.values())):,} rows of {len(samples)} vendor(s).")
    return samples, trusted is not None


def _summary(market: Market, path: Path) -> str:
    layout = market.calibration.layout
    kinds = [column.kind for column in layout.columns]
    lines = [
        f"Wrote {path} for the market {market.name!r}. It holds a secret seed: keep it from vendors.",
        "Columns:   " + ", ".join(f"{kinds.count(kind)} {kind}" for kind in dict.fromkeys(kinds)),
        f"Reference: {market.policy.reference}",
    ]
    if market.policy.reference == "trusted":
        lines[-1] += f" (send yours with `feedworth publish FILE --trusted --name {market.name}`)"
    else:
        lines[-1] += " (to find the best vendor, not the most typical, use a trusted sample)"
    return "\n".join(lines)
