// MLIR's shared library has no sanitizer, so it would not undo the poison of its inlined allocator.
// A request for too much memory must fail as it does elsewhere, for the code to report it.

// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming): ASan looks for it.
extern "C" const char *__asan_default_options() {
  return "allow_user_poisoning=0:allocator_may_return_null=1";
}
