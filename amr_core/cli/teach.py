"""`amr teach`."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Option

from amr_core.cli.options import Engine, Labels, engine_options
from amr_core.runtime.files import check_output

log = logging.getLogger(__name__)


@engine_options
def teach(
    engine: Engine,
    labels: Labels,
    audio: Annotated[Path, Option(help="The folder of the labelled recordings.")],
    out: Annotated[Path, Option(help="The file to write, such as chiffchaff.sound.")],
    label: Annotated[
        str | None, Option(help="Which label to teach, if the file has several.")
    ] = None,
    name: Annotated[str | None, Option(help="What results call it. By default the label.")] = None,
    words: Annotated[str, Option(help="A description to search for beside the examples.")] = "",
) -> None:
    """Make a named sound from labelled examples, for `amr search --sound`."""
    from amr_core.archive import teaching
    from amr_core.query.grammar import clean
    from amr_core.query.taught import is_taught_sound

    check_output(out, [labels, audio], is_taught_sound)
    marked = teaching.TeachingSet.read(labels, audio, label)
    marked, words = replace(marked, name=clean(name or marked.name)), words and clean(words)
    retriever = engine.load()
    query = teaching.teach(retriever, marked, words)
    retriever.save_sound(query, out)

    log.info('Wrote "%s" to %s (encoder: %s).', query.name, out, retriever.encoder.name)
    log.info("Labels used: %d of %d.", len(query.like), marked.label_count)
    log.info("Files with labels: %d.", len({row.vid for row in marked.right}))
    log.info("Files marked as empty: %d.", len(marked.empty))
    log.info("Similar sounds kept as examples of what it is not: %d.", len(query.unlike))
    if marked.empty:
        results = (retriever.search(retriever.encode(marked.paths[v]), query) for v in marked.empty)
        log.info("False matches left in the empty files: %d.", sum(len(r.moments) for r in results))
