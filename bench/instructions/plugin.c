// A QEMU plugin that counts the instructions of a program with one thread. It prints the count so
// far whenever the program makes the system call whose number is MARK, or without one at its end.
#include <stdint.h>
#include <stdio.h>

// Packages of QEMU lack its header.
typedef uint64_t Id;
typedef void OnSystemCall(Id, unsigned cpu, int64_t number);
void qemu_plugin_register_vcpu_tb_trans_cb(Id, void (*)(Id, void *block));
void qemu_plugin_register_vcpu_tb_exec_cb(void *block, void (*)(unsigned cpu, void *), int flags,
                                          void *);
void qemu_plugin_register_vcpu_syscall_cb(Id, OnSystemCall *);
void qemu_plugin_register_atexit_cb(Id, void (*)(Id, void *), void *);
size_t qemu_plugin_tb_n_insns(void *block);

int qemu_plugin_version = VERSION;

static size_t total;

static void onRun(unsigned cpu, void *count) { total += (size_t)count; }

static void onTranslation(Id id, void *block) {
  qemu_plugin_register_vcpu_tb_exec_cb(block, onRun, 0, (void *)qemu_plugin_tb_n_insns(block));
}

static void report(Id id, void *unused) { fprintf(stderr, "instructions: %zu\n", total); }

static void onSystemCall(Id id, unsigned cpu, int64_t number) {
  if (number == MARK)
    report(id, NULL);
}

int qemu_plugin_install(Id id) {
  qemu_plugin_register_vcpu_tb_trans_cb(id, onTranslation);
  if (MARK < 0)
    qemu_plugin_register_atexit_cb(id, report, NULL);
  else
    qemu_plugin_register_vcpu_syscall_cb(id, onSystemCall);
  return 0;
}
