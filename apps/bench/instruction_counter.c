// A QEMU plug-in that counts the first thread's instructions between two calls of getppid() in an arm64 program.
// It writes a line to standard error for each block of code that ran: "block ADDRESS INSTRUCTIONS TIMES".
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

// The part of QEMU's plug-in interface that it uses. The packages have no header.
struct qemu_plugin_tb;
size_t qemu_plugin_tb_n_insns(const struct qemu_plugin_tb* tb);
uint64_t qemu_plugin_tb_vaddr(const struct qemu_plugin_tb* tb);
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t id, void (*callback)(uint64_t, struct qemu_plugin_tb*));
void qemu_plugin_register_vcpu_tb_exec_cb(struct qemu_plugin_tb* tb, void (*callback)(unsigned, void*), int flags,
                                          void* data);
void qemu_plugin_register_vcpu_syscall_ret_cb(uint64_t id, void (*callback)(uint64_t, unsigned, int64_t, int64_t));

int qemu_plugin_version = 4;

struct block {
  uint64_t address;
  size_t instructions;
  uint64_t times;
  struct block* next;
};

static struct block* blocks;
static int is_counting;

static void on_execution(unsigned thread, void* block) { ((struct block*)block)->times += is_counting && thread == 0; }

static void on_translation(uint64_t id, struct qemu_plugin_tb* tb) {
  struct block* block = malloc(sizeof(*block));
  if (block == NULL) abort();
  *block = (struct block){qemu_plugin_tb_vaddr(tb), qemu_plugin_tb_n_insns(tb), 0, blocks};
  blocks = block;
  qemu_plugin_register_vcpu_tb_exec_cb(tb, on_execution, 0, block);
}

static void on_system_call(uint64_t id, unsigned thread, int64_t number, int64_t result) {
  enum { kGetppid = 173 };
  if (number != kGetppid) return;
  is_counting = !is_counting;
  for (struct block* block = blocks; block != NULL; block->times = 0, block = block->next) {
    if (block->times != 0)
      fprintf(stderr, "block %" PRIu64 " %zu %" PRIu64 "\n", block->address, block->instructions, block->times);
  }
}

int qemu_plugin_install(uint64_t id, const void* info, int argc, char** argv) {
  qemu_plugin_register_vcpu_tb_trans_cb(id, on_translation);
  qemu_plugin_register_vcpu_syscall_ret_cb(id, on_system_call);
  return 0;
}
