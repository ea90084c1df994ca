// Continues a row of tokens, always with the likeliest: generate MODEL.tin COUNT TOKEN...
//
// The model takes input_ids, attention_mask and position_ids, and its keys and values are states:
//   tinsmith compile decoder.onnx --state 'past.*=present.*'
#include <tinsmith/runtime.hpp>

#include <algorithm>
#include <cstdio>
#include <numeric>

using namespace tinsmith::api;

namespace {

/// Shows that the runtime asks for no memory once the prompt is read.
struct CountingAllocator {
  static void *allocate(void *self, size_t bytes, size_t alignment) {
    ++static_cast<CountingAllocator *>(self)->calls;
    return std::aligned_alloc(alignment, (bytes + alignment - 1) / alignment * alignment);
  }

  size_t calls = 0;
  tin_allocator interface = {this, allocate, [](void *, void *data, size_t) { std::free(data); }};
};

void generate(const std::string &path, size_t count, std::vector<int64_t> tokens) {
  size_t prompt = tokens.size(), total = prompt + count;
  CountingAllocator allocator;
  Model model(path);
  Session session(
      model, Options().stateCapacity(total).allocator(TIN_MEMORY_GENERAL, &allocator.interface));

  std::vector<int64_t> mask(total, 1), positions(total);
  std::iota(positions.begin(), positions.end(), 0);
  tokens.reserve(total);
  size_t callsForPrompt = 0;
  for (size_t seen = 0; tokens.size() < total;) {
    auto fresh = int64_t(tokens.size() - seen);
    session.setInput("input_ids", &tokens[seen], {1, fresh});
    session.setInput("attention_mask", mask.data(), {1, int64_t(tokens.size())});
    session.setInput("position_ids", &positions[seen], {1, fresh});
    session.run();
    if (seen == 0)
      callsForPrompt = allocator.calls;
    seen = tokens.size();

    TensorRef logits = session.output("logits");
    const float *end = logits.data<float>() + logits.size(), *last = end - logits.extent(2);
    tokens.push_back(std::max_element(last, end) - last);
    std::printf("%lld\n", static_cast<long long>(tokens.back()));
  }
  std::fprintf(stderr, "allocations after the prompt: %zu\n", allocator.calls - callsForPrompt);
}

} // namespace

int main(int argc, char **argv) {
  if (argc < 4) {
    std::fputs("usage: generate MODEL.tin COUNT TOKEN...\n", stderr);
    return 2;
  }
  try {
    std::vector<int64_t> tokens;
    for (int i = 3; i < argc; ++i)
      tokens.push_back(std::stoll(argv[i]));
    generate(argv[1], std::stoul(argv[2]), tokens);
    return 0;
  } catch (const std::exception &error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
}
