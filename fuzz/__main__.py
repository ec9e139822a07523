"""Runs one target under atheris: `python -m fuzz TARGET FOLDER [libFuzzer's flags] [inputs]`."""

import importlib
import os
import random
import sys
import warnings
from pathlib import Path

import atheris


def main(name, folder, *arguments):
    corpus, findings = Path(folder, "corpus", name), Path(folder, "findings", name)
    corpus.mkdir(parents=True, exist_ok=True)
    findings.mkdir(parents=True, exist_ok=True)
    os.environ["RECORDIO_CACHE"] = os.path.join(folder, "cache", name)

    import recordio
    from fuzz._mutate import mutate
    from tests.sanitized.instrumented import require_instrumented

    require_instrumented("__asan_init", "__sanitizer_cov_8bit_counters_init")
    warnings.simplefilter("error")
    warnings.simplefilter("ignore", recordio.SkippedDataWarning)
    target = importlib.import_module(f"fuzz.{name}")
    seeds = list(target.seeds())
    # Instrumenting a module takes so long that the input which first needs it would time out.
    for seed in seeds[:40]:
        target.run(seed)

    def mutate_bytes(data, max_size):
        return atheris.Mutate(data or b"\0", max_size)

    def mutator(data, max_size, seed):
        return mutate(data, random.Random(seed), mutate_bytes, target.IS_PROTOBUF)[:max_size]

    if all(argument.startswith("-") for argument in arguments):
        for number, seed in enumerate(seeds):
            (corpus / f"seed-{number}").write_bytes(seed)
        arguments = (*arguments, str(corpus))
    flags = [f"-artifact_prefix={findings}/", f"-max_len={target.MAX_SIZE}"]
    atheris.Setup([sys.argv[0], *flags, *arguments], target.run, custom_mutator=mutator)
    atheris.Fuzz()


# The library imports modules on first use, so this must last for the whole run.
with atheris.instrument_imports(include=["recordio"], exclude=["recordio.proto"]):
    main(*sys.argv[1:])
