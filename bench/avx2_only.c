// Preloaded into a process, this hides AVX-512, VNNI and AMX from it, since not every engine has a
// switch for that. Linux makes CPUID fault, and the handler answers in its place.
#define _GNU_SOURCE
#include <asm/prctl.h>
#include <cpuid.h>
#include <signal.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

enum { FeatureLeaf = 7, CpuidBytes = 2 };

static long allowCpuid(int isAllowed) { return syscall(SYS_arch_prctl, ARCH_SET_CPUID, isAllowed); }

static void answerCpuid(int number, siginfo_t *info, void *context) {
  greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  const unsigned char *code = (const unsigned char *)registers[REG_RIP];
  if (info->si_code != SI_KERNEL || code[0] != 0x0F || code[1] != 0xA2) {
    signal(number, SIG_DFL);
    return;
  }
  unsigned leaf = registers[REG_RAX], subleaf = registers[REG_RCX], eax, ebx, ecx, edx;
  allowCpuid(1);
  __cpuid_count(leaf, subleaf, eax, ebx, ecx, edx);
  allowCpuid(0);
  if (leaf == FeatureLeaf && subleaf == 0) {
    ebx &=
        ~(bit_AVX512F | bit_AVX512DQ | bit_AVX512IFMA | bit_AVX512CD | bit_AVX512BW | bit_AVX512VL);
    ecx &= ~(bit_AVX512VBMI | bit_AVX512VBMI2 | bit_AVX512VNNI | bit_AVX512BITALG |
             bit_AVX512VPOPCNTDQ);
    // AVX-512's 4VNNIW, 4FMAPS, VP2INTERSECT and FP16, and AMX's three.
    edx &= ~0x03C0010CU;
  } else if (leaf == FeatureLeaf) {
    // The later subleaves have only features that came after AVX-512.
    eax = ebx = ecx = edx = 0;
  }
  registers[REG_RAX] = eax;
  registers[REG_RBX] = ebx;
  registers[REG_RCX] = ecx;
  registers[REG_RDX] = edx;
  registers[REG_RIP] += CpuidBytes;
}

__attribute__((constructor)) static void trapCpuid(void) {
  struct sigaction action = {.sa_sigaction = answerCpuid, .sa_flags = SA_SIGINFO};
  if (sigaction(SIGSEGV, &action, NULL) || allowCpuid(0)) {
    fputs("error: --avx2 needs CPUID faulting, which this processor or kernel lacks\n", stderr);
    _exit(1);
  }
}
