"""Gives the system back the memory that starting up used and generating does not."""

import ctypes
import mmap
import re
from pathlib import Path

# In /proc/self/smaps: a read-only mapping of the compiler's code, with no page ever written.
_COMPILER_PAGES = re.compile(
    r"^(\w+)-(\w+) r-.p .*/(?:libLLVM|libMLIR|libz3|libicu|tinsmith/_core\.)[^/\n]*\n"
    r"(?:[A-Z].*\n)*?Anonymous: +0 kB\n(?:[A-Z].*\n)*?Swap: +0 kB\n",
    re.MULTILINE,
)


def release_compiler_pages() -> None:
    """Loading LLVM and MLIR touches 80 MB of their files. A page comes back if it is used again."""
    madvise = ctypes.CDLL(None).madvise
    madvise.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
    mappings = Path("/proc/self/smaps").read_text(errors="replace")
    for start, end in _COMPILER_PAGES.findall(mappings):
        madvise(int(start, 16), int(end, 16) - int(start, 16), mmap.MADV_DONTNEED)


def release_free_heap() -> None:
    """Reading a tokenizer leaves as much freed memory in the heap as the tokenizer keeps."""
    ctypes.CDLL(None).malloc_trim(0)
