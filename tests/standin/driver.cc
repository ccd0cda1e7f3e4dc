// The stand-in for libcuda. Work stays queued in its stream until the host waits for something, so that a missing
// wait, by the host or by another stream, gives a wrong result.
#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdarg>
#include <cstdio>
#include <deque>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "standin.h"

namespace standin {
namespace {

struct Stream;

// A Node of a captured graph is work, or an event's recording, or a wait for the recording at node number waits_for.
struct Node {
    std::shared_ptr<Work> work;
    Stream* branch;  // null on the stream that began the capture
    int waits_for = -1;
};
using Graph = std::vector<Node>;

// A Mark is one recording of an event.
struct Mark {
    bool reached = false;
    double milliseconds = 0;
};

struct Event {
    bool timed;
    std::shared_ptr<Mark> last;
    std::weak_ptr<Graph> capture = {};  // the capture that it was last recorded in, if any, as node number `node`
    int node = 0;
};

struct Task {
    std::shared_ptr<Work> work;
    std::shared_ptr<Mark> waits_for, reaches;
};

struct Stream {
    std::deque<Task> tasks;
    std::shared_ptr<Graph> capture;
    bool invalidated = false, forked = false;

    void add(std::shared_ptr<Work> work, int waits_for = -1) {
        capture->push_back({work, forked ? this : nullptr, waits_for});
    }
};

struct Function {
    std::string name;
    const Module* module;
    const Entry* entry;
    int static_shared, dynamic_limit;
};

struct Loaded {
    void* object;
    const Module* module;
    std::list<Function> functions;
};

struct Call : Work {
    std::function<int()> body;
    explicit Call(std::function<int()> f) : body(std::move(f)) {}
    int run() override { return body(); }
};

constexpr size_t context_bytes = 300 << 20, page = 4096;  // the context uses that much of the GPU's memory
std::recursive_mutex device;
bool initialized;
int retained;  // the number of the GPU whose context was retained
size_t library_bytes;
int sticky;    // the first fault of a kernel, which every later call returns
char primary;  // its address is the context's handle
thread_local int pushed, capturing;
std::list<Stream> streams;
std::vector<Range> allocations, pinned;

// The most shared memory that a block may have, in bytes.
int shared_limit() {
    const int kibibytes = arch() == 75                   ? 64
                          : arch() < 80                  ? 96
                          : arch() == 80 || arch() == 87 ? 163
                          : arch() >= 90 && arch() < 120 ? 227
                                                         : 99;
    return kibibytes << 10;
}

size_t total_bytes() { return setting("STANDIN_MEMORY", 16LL << 30); }

size_t free_bytes() {
    size_t used = context_bytes + library_bytes;
    for (Range range : allocations) used += range.high - range.low;
    return used < total_bytes() ? total_bytes() - used : 0;
}

// Appends a line to the file that STANDIN_LOG names, for tests to count.
void record(const char* what, size_t number) {
    const char* path = getenv("STANDIN_LOG");
    if (FILE* log = path ? fopen(path, "ae") : nullptr) fprintf(log, "%s %zu\n", what, number), fclose(log);
}

bool within(const std::vector<Range>& ranges, uintptr_t at, size_t bytes) {
    for (Range range : ranges)
        if (range.holds(at, bytes)) return true;
    return false;
}

// Removes the range that starts at an address, and returns its size, or 0 if there is none.
size_t forget(std::vector<Range>& ranges, uintptr_t at) {
    for (auto range = ranges.begin(); range != ranges.end(); ++range)
        if (size_t bytes = range->high - at; range->low == at) return ranges.erase(range), bytes;
    return 0;
}

// Runs a stream's next task, unless it has none or that must still wait.
bool advance(Stream& stream) {
    if (stream.tasks.empty()) return false;
    Task task = stream.tasks.front();
    if (task.waits_for && !task.waits_for->reached) return false;
    stream.tasks.pop_front();
    if (task.work && !sticky) sticky = task.work->run();
    timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    if (task.reaches) *task.reaches = {true, now.tv_sec * 1e3 + now.tv_nsec / 1e6};
    return true;
}

// Runs tasks until `done`. Each call gives priority to a different stream, so that both orders of a race occur.
int run_until(const std::function<bool()>& done) {
    if (!streams.empty()) streams.splice(streams.end(), streams, streams.begin());
    while (!done()) {
        auto stream = streams.begin();
        while (stream != streams.end() && !advance(*stream)) ++stream;
        if (stream == streams.end()) break;
    }
    return sticky;
}

int forbid_capture(const char* call) {
    if (!capturing) return success;
    for (Stream& stream : streams) stream.invalidated = stream.capture != nullptr;
    return refuse(capture_unsupported, "%s is illegal during a capture", call);
}

Stream* find(void* handle) {
    for (Stream& stream : streams)
        if (&stream == handle) return &stream;
    return nullptr;
}

#define REQUIRE(condition, result) \
    if (!(condition)) return refuse(result, "%s requires %s", __func__, #condition)
#define ENTER \
    std::lock_guard lock(device); \
    REQUIRE(initialized, not_initialized); \
    REQUIRE(context_is_current(), invalid_context); \
    if (sticky) return sticky
#define ENTER_OUTSIDE_CAPTURE \
    ENTER; \
    if (int result = forbid_capture(__func__)) return result
#define REQUIRE_DEVICE(ordinal) \
    REQUIRE(initialized, not_initialized); \
    if (ordinal < 0 || ordinal >= setting("STANDIN_DEVICES", 1)) return invalid_device

}  // namespace

int refuse(int result, const char* format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fputs("stand-in: ", stderr), vfprintf(stderr, format, arguments), fputs("\n", stderr);
    va_end(arguments);
    return result;
}

bool context_is_current() { return pushed > 0; }
int current_device() { return retained; }
bool in_capture() { return capturing > 0; }
int arch() { return setting("STANDIN_ARCH", 80); }

bool take_library_memory() {
    std::lock_guard lock(device);
    const size_t bytes = setting("STANDIN_LIBRARY_MEMORY", 0);
    if (forbid_capture("a library's allocation") || bytes > free_bytes()) return false;
    return library_bytes += bytes, true;
}

bool is_pinned(const void* at, size_t bytes) {
    std::lock_guard lock(device);
    return within(pinned, uintptr_t(at), bytes);
}

bool on_device(const void* at, size_t bytes) {
    std::lock_guard lock(device);
    return within(allocations, uintptr_t(at), bytes);
}

bool near_device(uintptr_t at) {
    for (Range range : allocations)
        if (at >= range.low - guard + page && at < range.high + guard) return true;
    return false;
}

int enqueue(void* handle, Work* taken) {
    std::shared_ptr<Work> work(taken);
    ENTER;
    Stream* stream = find(handle);
    REQUIRE(stream, invalid_handle);
    if (stream->invalidated) return capture_invalidated;
    stream->capture ? stream->add(work) : stream->tasks.push_back({work, {}, {}});
    return success;
}

extern "C" {

int cuInit(unsigned flags) {
    REQUIRE(flags == 0, invalid_value);
    if (setting("STANDIN_DEVICES", 1) == 0) return no_device;
    Dl_info self;  // modules find the stand-in's functions by name
    dladdr(&primary, &self), dlopen(self.dli_fname, RTLD_NOW | RTLD_NOLOAD | RTLD_GLOBAL);
    return initialized = true, success;
}

int cuGetErrorString(int result, const char** text) {
    *text = result == out_of_memory        ? "out of memory"
            : result == no_device          ? "no CUDA-capable device is detected"
            : result == illegal_address    ? "an illegal memory access was encountered"
            : result == misaligned_address ? "misaligned address"
            : result == launch_failed      ? "unspecified launch failure"
                                           : "the stand-in refuses it";
    return success;
}

int cuDriverGetVersion(int* version) { return *version = setting("STANDIN_DRIVER", 12090), success; }
int cuDeviceGetCount(int* count) { REQUIRE_DEVICE(0); return *count = setting("STANDIN_DEVICES", 1), success; }
int cuDeviceGet(int* handle, int ordinal) { REQUIRE_DEVICE(ordinal); return *handle = ordinal, success; }
int cuDeviceGetName(char* name, int bytes, int ordinal) {
    REQUIRE_DEVICE(ordinal);
    return snprintf(name, bytes, "Stand-in %d", ordinal), success;
}
int cuDeviceTotalMem_v2(size_t* bytes, int ordinal) { REQUIRE_DEVICE(ordinal); return *bytes = total_bytes(), success; }

// The only attributes are the compute capability's major (75) and minor (76) numbers.
int cuDeviceGetAttribute(int* value, int attribute, int ordinal) {
    REQUIRE_DEVICE(ordinal);
    REQUIRE(attribute == 75 || attribute == 76, invalid_value);
    return *value = attribute == 75 ? arch() / 10 : arch() % 10, success;
}

int cuDevicePrimaryCtxRetain(void** context, int ordinal) {
    REQUIRE_DEVICE(ordinal);
    retained = ordinal;
    record("context", ordinal);
    return *context = &primary, success;
}

int cuCtxPushCurrent_v2(void* context) {
    REQUIRE(context == &primary, invalid_context);
    return pushed++, success;
}

int cuCtxPopCurrent_v2(void** context) {
    REQUIRE(pushed > 0, invalid_context);
    return pushed--, *context = &primary, success;
}

int cuMemGetInfo_v2(size_t* free, size_t* total) {
    ENTER;
    return *free = free_bytes(), *total = total_bytes(), success;
}

// An allocation ends as near to an unmapped page as its alignment allows.
int cuMemAlloc_v2(uintptr_t* pointer, size_t bytes) {
    ENTER_OUTSIDE_CAPTURE;
    REQUIRE(bytes > 0, invalid_value);
    if (bytes > free_bytes()) return out_of_memory;
    size_t mapped = (bytes + page - 1) & -page;
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    char* reserved = static_cast<char*>(mmap(nullptr, mapped + 2 * guard, PROT_NONE, flags, -1, 0));
    if (reserved == MAP_FAILED || mprotect(reserved + guard, mapped, PROT_READ | PROT_WRITE)) return out_of_memory;
    memset(reserved + guard, garbage, mapped);
    *pointer = uintptr_t(reserved + guard + mapped - bytes) & -256;
    allocations.push_back({*pointer, *pointer + bytes});
    return record("allocation", bytes), success;
}

int cuMemFree_v2(uintptr_t pointer) {
    ENTER_OUTSIDE_CAPTURE;
    run_until([] { return false; });
    size_t bytes = forget(allocations, pointer);
    REQUIRE(bytes > 0, invalid_value);
    return munmap(reinterpret_cast<void*>((pointer & -page) - guard), bytes + 2 * guard), success;
}

int cuMemAllocHost_v2(void** pointer, size_t bytes) {
    ENTER_OUTSIDE_CAPTURE;
    REQUIRE(bytes > 0, invalid_value);
    *pointer = memset(aligned_alloc(page, (bytes + page - 1) & -page), garbage, bytes);
    return pinned.push_back({uintptr_t(*pointer), uintptr_t(*pointer) + bytes}), success;
}

int cuMemFreeHost(void* pointer) {
    ENTER_OUTSIDE_CAPTURE;
    run_until([] { return false; });
    REQUIRE(forget(pinned, uintptr_t(pointer)), invalid_value);
    return free(pointer), success;
}

int cuStreamCreate(Stream** stream, unsigned flags) {
    ENTER;
    REQUIRE(flags <= 1, invalid_value);
    return *stream = &streams.emplace_back(), success;
}

int cuStreamSynchronize(Stream* stream) {
    ENTER_OUTSIDE_CAPTURE;
    REQUIRE(find(stream), invalid_handle);
    return run_until([=] { return stream->tasks.empty(); });
}

int cuStreamDestroy_v2(Stream* stream) {
    ENTER;
    if (int result = cuStreamSynchronize(stream)) return result;
    return streams.remove_if([=](Stream& s) { return &s == stream; }), success;
}

int cuMemsetD8Async(void* to, unsigned char value, size_t bytes, Stream* stream) {
    REQUIRE(on_device(to, bytes), invalid_value);
    return enqueue(stream, new Call([=] { return memset(to, value, bytes), success; }));
}

int cuMemcpyDtoDAsync_v2(char* to, const char* from, size_t bytes, Stream* stream) {
    REQUIRE(on_device(to, bytes) && on_device(from, bytes) && (to + bytes <= from || from + bytes <= to),
            invalid_value);
    return enqueue(stream, new Call([=] { return memcpy(to, from, bytes), success; }));
}

// Memory that is not pinned is read at once, and written before the call returns. Neither can be captured.
int cuMemcpyHtoDAsync_v2(void* to, const char* from, size_t bytes, Stream* stream) {
    ENTER;
    REQUIRE(on_device(to, bytes), invalid_value);
    if (within(pinned, uintptr_t(from), bytes)) {
        record(capturing ? "captured_upload" : "pinned_upload", bytes);
        return enqueue(stream, new Call([=] { return memcpy(to, from, bytes), success; }));
    }
    if (int result = forbid_capture(__func__)) return result;
    return enqueue(stream, new Call([=, staged = std::string(from, bytes)] {
        return memcpy(to, staged.data(), bytes), success;
    }));
}

int cuMemcpyDtoHAsync_v2(void* to, const void* from, size_t bytes, Stream* stream) {
    ENTER;
    REQUIRE(on_device(from, bytes), invalid_value);
    int result = enqueue(stream, new Call([=] { return memcpy(to, from, bytes), success; }));
    return result || within(pinned, uintptr_t(to), bytes) ? result : cuStreamSynchronize(stream);
}

int cuEventCreate(Event** event, unsigned flags) {
    constexpr unsigned disable_timing = 2;
    ENTER;
    REQUIRE(flags <= 3, invalid_value);
    return *event = new Event{!(flags & disable_timing), {}}, success;
}

int cuEventDestroy_v2(Event* event) { ENTER; return delete event, success; }

int cuEventSynchronize(Event* event) {
    ENTER_OUTSIDE_CAPTURE;
    return run_until([=] { return !event->last || event->last->reached; });
}

int cuEventRecord(Event* event, Stream* stream) {
    ENTER;
    REQUIRE(find(stream), invalid_handle);
    event->capture = stream->capture;
    if (stream->capture) return event->node = stream->capture->size(), event->last = nullptr, stream->add({}), success;
    if (int result = forbid_capture(__func__)) return result;
    return stream->tasks.push_back({{}, {}, event->last = std::make_shared<Mark>()}), success;
}

int cuStreamWaitEvent(Stream* stream, Event* event, unsigned flags) {
    ENTER;
    REQUIRE(find(stream) && flags == 0, invalid_handle);
    if (auto capture = event->capture.lock()) {  // a stream that waits for a captured event joins the capture
        REQUIRE(!stream->capture || stream->capture == capture, capture_isolation);
        stream->forked |= !stream->capture, stream->capture = capture;
        return stream->add({}, event->node), success;
    }
    if (int result = forbid_capture(__func__)) return result;
    return stream->tasks.push_back({{}, event->last, {}}), success;
}

int cuEventElapsedTime(float* milliseconds, Event* start, Event* end) {
    ENTER;
    for (Event* event : {start, end}) REQUIRE(event->timed && event->last && event->last->reached, invalid_handle);
    return *milliseconds = end->last->milliseconds - start->last->milliseconds, success;
}
int cuEventElapsedTime_v2(float* milliseconds, Event* start, Event* end) {
    return cuEventElapsedTime(milliseconds, start, end);
}

int cuStreamBeginCapture_v2(Stream* stream, int mode) {
    ENTER;
    REQUIRE(find(stream) && !stream->capture && mode >= 0 && mode <= 2, illegal_state);
    return stream->capture = std::make_shared<Graph>(), capturing++, success;
}

int cuStreamEndCapture(Stream* stream, Graph** graph) {
    ENTER;
    REQUIRE(find(stream) && stream->capture && !stream->forked && capturing, illegal_state);
    capturing--;
    const auto nodes = stream->capture;
    int result = stream->invalidated ? capture_invalidated : success;
    for (Stream& other : streams) {
        if (other.capture != nodes) continue;
        // The stream that began the capture must have waited for the last node of each branch.
        bool joined = true;
        for (int i = 0, last = -1; i < int(nodes->size()); i++) {
            if ((*nodes)[i].branch == &other) last = i, joined = false;
            joined |= !(*nodes)[i].branch && (*nodes)[i].waits_for == last;
        }
        if (!joined && !result) result = refuse(capture_unjoined, "a stream that joined a capture was not waited for");
        other.capture.reset(), other.invalidated = other.forked = false;
    }
    return *graph = result ? nullptr : new Graph(*nodes), result;
}

int cuGraphInstantiateWithFlags(Graph** executable, Graph* graph, Word flags) {
    ENTER;
    REQUIRE(graph && !flags, invalid_value);
    return *executable = new Graph(*graph), success;
}
int cuGraphDestroy(Graph* graph) { ENTER; return delete graph, success; }
int cuGraphExecDestroy(Graph* graph) { ENTER; return delete graph, success; }

int cuGraphLaunch(Graph* graph, Stream* stream) {
    ENTER_OUTSIDE_CAPTURE;
    REQUIRE(graph && find(stream), invalid_value);
    std::vector<std::shared_ptr<Mark>> marks;
    for (const Node& node : *graph) {
        marks.push_back(node.work ? nullptr : std::make_shared<Mark>());
        (node.branch ? node.branch : stream)->tasks.push_back(
            {node.work, node.waits_for < 0 ? nullptr : marks[node.waits_for], marks.back()});
    }
    return record("graph_launch", graph->size()), success;
}

int cuModuleLoadData(Loaded** loaded, const Image* image) {
    ENTER_OUTSIDE_CAPTURE;
    REQUIRE(!memcmp(image->magic, Image().magic, sizeof image->magic), invalid_image);
    static int serial;  // dlopen knows an object by its path
    std::string path = std::string(getenv("STANDIN")) + "/module-" + std::to_string(serial++) + "-XXXXXX";
    int file = mkstemp(path.data());
    bool written = write(file, image + 1, image->bytes) == ssize_t(image->bytes);
    close(file);
    void* object = written ? dlopen(path.c_str(), RTLD_NOW) : nullptr;
    unlink(path.c_str());
    if (!object)
        return refuse(invalid_image, "cannot load a module: %s", written ? dlerror() : "it could not be written");
    auto module = static_cast<const Module*>(dlsym(object, "standin_module"));
    REQUIRE(module->arch / 10 == arch() / 10 && module->arch <= arch(), no_binary_for_gpu);
    return *loaded = new Loaded{object, module, {}}, success;
}

int cuModuleUnload(Loaded* loaded) {
    ENTER_OUTSIDE_CAPTURE;
    run_until([] { return false; });
    return dlclose(loaded->object), delete loaded, success;
}

int cuModuleGetFunction(Function** function, Loaded* loaded, const char* name) {
    ENTER;
    auto entry = static_cast<const Entry*>(dlsym(loaded->object, (std::string("standin_entry_") + name).c_str()));
    if (!entry) return refuse(not_found, "no entry %s is declared as package cu asks", name);
    // It is not known which entry uses which __shared__ variable, so each is charged for all of its module's.
    int static_shared = loaded->module->shared_end - loaded->module->shared;
    // A GPU allows 4 KiB of arguments, and 48 KiB of shared memory until cuFuncSetAttribute raises that.
    REQUIRE(static_shared <= 48 << 10 && entry->arguments * sizeof(Word) <= 4096, invalid_image);
    *function = &loaded->functions.emplace_back(
        Function{name, loaded->module, entry, static_shared, (48 << 10) - static_shared});
    return success;
}

// The only attribute is the limit on dynamic shared memory (8).
int cuFuncSetAttribute(Function* function, int attribute, int value) {
    ENTER;
    REQUIRE(attribute == 8 && value >= 0 && function->static_shared + value <= shared_limit(), invalid_value);
    return function->dynamic_limit = value, success;
}

int cuLaunchKernel(Function* function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz,
                   unsigned shared, Stream* stream, Word** parameters, void** extra) {
    ENTER;
    REQUIRE(function && parameters && !extra, invalid_value);
    REQUIRE(gx >= 1 && gx <= 0x7fffffff && gy >= 1 && gy <= 65535 && gz >= 1 && gz <= 65535, invalid_value);
    REQUIRE(bx >= 1 && bx <= 1024 && by >= 1 && by <= 1024 && bz >= 1 && bz <= 64 && bx * by * bz <= 1024,
            invalid_value);
    REQUIRE(bx * by * bz <= function->entry->max_threads, invalid_value);
    REQUIRE(shared <= unsigned(function->dynamic_limit), invalid_value);
    std::vector<Word> arguments;
    for (int i = 0; i < function->entry->arguments; i++) arguments.push_back(*parameters[i]);
    if (!capturing) record("kernel_launch", arguments.size());
    return enqueue(stream, new Call([=] {
        return run({function->name.c_str(), function->module, function->entry,
                    {gx, gy, gz}, {bx, by, bz}, shared, arguments.data()});
    }));
}

}  // extern "C"
}  // namespace standin
