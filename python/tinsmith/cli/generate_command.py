"""`tinsmith generate`."""

import io
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from tinsmith.cli.compile_flags import repeated
from tinsmith.cli.quantize_flags import Scheme
from tinsmith.generation.generator import GenerationStats, Generator
from tinsmith.generation.options import MOST_DRAFT_TOKENS, GenerateOptions, Request


def _option(text: str, *names: str, **details: Any) -> Any:
    return typer.Option(*names, help=text, show_default=False, **details)


def generate_text(
    model: Annotated[
        str,
        typer.Argument(
            metavar="MODEL",
            help="A folder, a name on the Hugging Face Hub, an .onnx or a .tin file.",
        ),
    ],
    prompt: Annotated[
        str | None,
        typer.Argument(
            metavar="[PROMPT]",
            help="With -, all of the standard input. Without one, each line of the standard input "
            "is a turn of a conversation.",
        ),
    ] = None,
    quantize: Annotated[
        Scheme | None, _option("int4 is the fastest and smallest.  [default: the model as it is]")
    ] = None,
    calibration: Annotated[
        Path | None, _option("A text that makes --quantize more accurate.", metavar="FILE.txt")
    ] = None,
    file: Annotated[str | None, _option("Which of a folder's models.", metavar="NAME")] = None,
    revision: Annotated[
        str | None, _option("Ask the Hub for this branch, tag or commit.", metavar="NAME")
    ] = None,
    tokenizer: Annotated[
        str | None,
        _option("Its folder or Hub name.  [default: beside the model]", metavar="FOLDER|NAME"),
    ] = None,
    target: Annotated[str | None, _option("cpu or vulkan.  [default: cpu]")] = None,
    precision: Annotated[str | None, _option("As for compile: f32, f16 or bf16.")] = None,
    threads: Annotated[
        int | None, _option("Threads to run on.  [default: usable processors]", min=1, max=256)
    ] = None,
    context: Annotated[
        int | None, _option("The most tokens of a text.  [default: the model's]", min=2)
    ] = None,
    system: Annotated[str | None, _option("A system message.", metavar="TEXT")] = None,
    raw: Annotated[bool, _option("Continue the text, without the chat template.", "--raw")] = False,
    max_tokens: Annotated[
        int | None,
        _option(f"Of an answer.  [default: {Request.max_tokens}]", "--max-tokens", "-n", min=0),
    ] = None,
    temperature: Annotated[
        float | None, _option("0 takes the likeliest token.  [default: the model's, or 0]", min=0)
    ] = None,
    top_k: Annotated[int | None, _option("Sample among so many tokens; 0 for all.", min=0)] = None,
    top_p: Annotated[
        float | None, _option("Sample among the tokens that make up this share.", min=0, max=1)
    ] = None,
    repetition_penalty: Annotated[
        float | None, _option("Above 1, tokens of the text so far become less likely.")
    ] = None,
    seed: Annotated[int | None, _option("Makes sampling repeatable.", min=0)] = None,
    stop: Annotated[list[str] | None, repeated("TEXT", "End the answer before this")] = None,
    stop_token: Annotated[list[int] | None, repeated("ID", "A further token that ends it")] = None,
    ignore_eos: Annotated[
        bool, _option("Go on past the model's own stop tokens.", "--ignore-eos")
    ] = False,
    draft_tokens: Annotated[
        int | None,
        _option(
            "The most tokens to guess from the text so far, which changes only the speed; 0 for "
            f"none.  [default: {MOST_DRAFT_TOKENS}]",
            min=0,
            max=MOST_DRAFT_TOKENS,
        ),
    ] = None,
    stats: Annotated[bool, _option("Print the counts and speeds of tokens.", "--stats")] = False,
    quiet: Annotated[bool, _option("Show no progress.", "--quiet", "-q")] = False,
) -> None:
    """Generate text with a language model, which is compiled once, into a cache."""
    if raw and system is not None:
        raise typer.BadParameter("a raw prompt has no system message", param_hint="--system")
    options = GenerateOptions(
        max_tokens=max_tokens,
        temperature=temperature,
        top_k=top_k,
        top_p=top_p,
        repetition_penalty=repetition_penalty,
        seed=seed,
        stop=stop,
        stop_tokens=stop_token,
        ignore_eos=ignore_eos,
        draft_tokens=draft_tokens,
    )
    # Bad options are refused before any long work.
    Request.of(options, {})
    generator = Generator(
        model,
        file=file,
        revision=revision,
        tokenizer=tokenizer,
        quantize=quantize,
        calibration=calibration,
        target=target,
        precision=precision,
        threads=threads,
        context=context,
        progress=not quiet,
    )
    converses = prompt is None and generator.has_chat_template and not raw
    conversation = generator.conversation(system) if converses else None
    for text in _prompts(prompt):
        if conversation:
            _show(conversation.stream(text, **options))
        else:
            _show(generator.stream(text, system=system, raw=raw, **options))
        if not quiet:
            _explain_end(generator, max_tokens)
        if stats:
            print(_describe(generator.stats), file=sys.stderr)


def _prompts(prompt: str | None) -> Iterator[str]:
    if isinstance(sys.stdin, io.TextIOWrapper) and prompt in (None, "-"):
        sys.stdin.reconfigure(errors="surrogateescape")
    if prompt is not None:
        yield sys.stdin.read() if prompt == "-" else prompt
        return
    while True:
        if sys.stdin.isatty():
            print("> ", end="", file=sys.stderr, flush=True)
        line = sys.stdin.readline()
        if not line:
            return
        if line.strip():
            yield line.rstrip("\r\n")


def _show(pieces: Iterable[str]) -> None:
    for piece in pieces:
        print(piece, end="", flush=True)
    print(flush=True)


def _explain_end(generator: Generator, max_tokens: int | None) -> None:
    """Of an answer that was cut where the user did not ask for it."""
    if generator.stats.finish == "context":
        print(f"The context of {generator.context} tokens is full.", file=sys.stderr)
    elif generator.stats.finish == "max_tokens" and max_tokens is None:
        print(f"Stopped at {Request.max_tokens} tokens; --max-tokens allows more.", file=sys.stderr)


def _describe(stats: GenerationStats) -> str:
    read = stats.prompt_tokens - stats.cached_tokens
    # A stop token takes a step too, and the prompt's step gives the first token.
    steps = stats.tokens - (stats.finish != "stop")
    prompt = f"prompt: {stats.prompt_tokens} tokens, {stats.cached_tokens} cached"
    answer = f"answer: {stats.tokens} tokens, {stats.accepted_tokens} from drafts"
    if stats.prompt_seconds:
        prompt += f", {read / stats.prompt_seconds:.0f} a second"
    if stats.seconds and steps > 0:
        answer += f", {1e3 * stats.seconds / steps:.2f} ms each"
    return f"{prompt}; {answer}"
