#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <filesystem>

#include "apps/io/platform/system.h"
#include "apps/io/text.h"

namespace pith::io {
namespace {

namespace fs = std::filesystem;

class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (number_ >= 0) close(number_);
  }
  [[nodiscard]] int get() const { return number_; }

 private:
  int number_;
};

// The file that write_file() has yet to rename, if any.
std::atomic<const char*> partial_path = nullptr;

void remove_partial_and_end(int signal) {
  if (const char* path = partial_path; path != nullptr) unlink(path);
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

bool write_all(int file, std::string_view bytes) {
  while (!bytes.empty()) {
    constexpr size_t kLargestWrite = size_t{1} << 24;  // Bytes. A signal's handler waits for a write to end.
    const ssize_t written = write(file, bytes.data(), std::min(bytes.size(), kLargestWrite));
    if (written < 0 && errno != EINTR) return false;
    if (written > 0) bytes.remove_prefix(static_cast<size_t>(written));
  }
  return true;
}

}  // namespace

std::vector<std::string> arguments(int argc, char** argv) { return {argv + std::min(argc, 1), argv + argc}; }

void prepare_process() {
  std::signal(SIGXFSZ, SIG_IGN);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    // One that is ignored, as under nohup, stays so.
    if (std::signal(signal, remove_partial_and_end) == SIG_IGN) std::signal(signal, SIG_IGN);
  }
}

std::string read_file(const std::string& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status = {};
  if (file.get() < 0 || fstat(file.get(), &status) != 0)
    fail("cannot open ", in_quotes(path), ": ", std::strerror(errno));
  if (S_ISDIR(status.st_mode) || S_ISCHR(status.st_mode)) fail("cannot read ", in_quotes(path), ": it is not a file");
  std::string bytes(checked_file_size(path, status.st_size) + 1, '\0');
  for (size_t size = 0;;) {
    if (size == bytes.size()) bytes.resize(2 * size + 4096);
    const ssize_t count = read(file.get(), bytes.data() + size, bytes.size() - size);
    if (count < 0 && errno != EINTR) fail("cannot read ", in_quotes(path), ": ", std::strerror(errno));
    if (count > 0) size += static_cast<size_t>(count);
    if (count != 0) continue;
    bytes.resize(size);
    return bytes;
  }
}

void write_file(const std::string& path, std::string_view bytes) {
  struct stat old = {};
  const bool exists = stat(path.c_str(), &old) == 0;
  if (exists && !S_ISREG(old.st_mode)) fail("cannot write ", in_quotes(path), ": it is not a regular file");
  const fs::path target = exists ? fs::canonical(path) : fs::path(path);  // A symbolic link stays one.
  const fs::path partial = target.parent_path() / text(".pith-", getpid(), ".partial");
  unlink(partial.c_str());
  partial_path = partial.c_str();
  const Descriptor file(open(partial.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (file.get() >= 0 && exists) fchmod(file.get(), old.st_mode & 0777);
  const bool is_written = file.get() >= 0 && write_all(file.get(), bytes) && fsync(file.get()) == 0 &&
                          rename(partial.c_str(), target.c_str()) == 0;
  const int reason = errno;
  if (!is_written) unlink(partial.c_str());
  partial_path = nullptr;
  if (!is_written) fail("cannot write ", in_quotes(path), ": ", std::strerror(reason));
}

bool errors_go_to_a_terminal() { return isatty(STDERR_FILENO) != 0; }

bool is_file(const std::string& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

bool is_folder(const std::string& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

bool is_same_file(const std::string& a, const std::string& b) {
  std::error_code ignored;
  return fs::equivalent(a, b, ignored);
}

void make_folder(const std::string& path) {
  std::error_code error;
  fs::create_directories(path, error);
  if (!is_folder(path)) fail("cannot make the folder ", in_quotes(path), ": ", error.message());
}

std::vector<std::string> list_folder(const std::string& path) {
  std::error_code error;
  std::vector<std::string> names;
  for (const fs::directory_entry& entry : fs::directory_iterator(path, error)) names.push_back(entry.path().filename());
  if (error) fail("cannot list ", in_quotes(path), ": ", error.message());
  return names;
}

}  // namespace pith::io
