/* `os.h` for Linux: evidence that the application touched memory. None of it needs a signal. */
#include "linux.h"
#include "os.h"
#include <fcntl.h>
#include <linux/fs.h>
#include <linux/hw_breakpoint.h>
#include <linux/perf_event.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

const size_t os_spare_bytes = (size_t)1 << (sizeof(void *) == 8 ? 36 : 27);

/* No neighbour's huge page may fill them. */
uint8_t *os_noting_pages(size_t size) {
    uint8_t *pages = os_pages(NULL, size);
    if (pages) madvise(pages, size, MADV_NOHUGEPAGE);
    return pages;
}

/* A page is resident once it has been read or written. */
bool os_any_touched(const uint8_t *pages, size_t size) {
    unsigned char resident[4096];
    for (size_t at = 0; at < size; at += sizeof resident * PAGE) {
        size_t part = least(size - at, sizeof resident * PAGE);
        if (mincore((void *)(pages + at), part, resident)) return false;
        for (size_t i = 0; i * PAGE < part; i++)
            if (resident[i] & 1) return true;
    }
    return false;
}

void os_renew_pages(void *pages, size_t size) { madvise(pages, size, MADV_DONTNEED); }
void os_abandon_pages(void *pages UNUSED, size_t size UNUSED) {}

/* A seccomp filter may kill the process for asking. */
static bool may_make_rare_calls(void) { return !prctl(PR_GET_SECCOMP); }

/* From Linux 6.7, the kernel can note which pages of a range are written, by any thread or system call. */
static int write_tracker = -1, page_map = -1;
static bool tracker_opened;

static bool open_tracker(void) {
    if (tracker_opened) return page_map >= 0;
    tracker_opened = true;
    if (!may_make_rare_calls()) return false;
    struct uffdio_api api = {.api = UFFD_API, .features = UFFD_FEATURE_WP_ASYNC | UFFD_FEATURE_WP_UNPOPULATED};
    write_tracker = out_of_the_way((int)syscall(SYS_userfaultfd, O_CLOEXEC | UFFD_USER_MODE_ONLY));
    if (!ioctl(write_tracker, UFFDIO_API, &api))
        page_map = out_of_the_way(open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC));
    return page_map >= 0;
}

void os_forget_tracking(void) { tracker_opened = true, write_tracker = page_map = -1; }

void os_stop_tracking(uint8_t *pages, size_t size) {
    ioctl(write_tracker, UFFDIO_UNREGISTER, &(struct uffdio_range){WORD(pages), size});
}

/* It declines pages that another process can write. */
bool os_track_writes(uint8_t *pages, size_t size, bool are_fresh) {
    enum { POPULATE_READ = 22 };
    struct page_region found;
    struct pm_scan_arg of_files = {sizeof of_files,
                                   0,
                                   WORD(pages),
                                   WORD(pages) + size,
                                   .vec = WORD(&found),
                                   .vec_len = 1,
                                   .max_pages = 1,
                                   .category_mask = PAGE_IS_FILE,
                                   .return_mask = PAGE_IS_FILE};
    struct uffdio_range range = {WORD(pages), size};
    if (!open_tracker() || (!are_fresh && madvise(pages, size, POPULATE_READ))) return false;
    if (ioctl(page_map, PAGEMAP_SCAN, &of_files)) return false;
    if (ioctl(write_tracker, UFFDIO_REGISTER, &(struct uffdio_register){range, UFFDIO_REGISTER_MODE_WP})) return false;
    if (are_fresh)
        ioctl(write_tracker, UFFDIO_WRITEPROTECT, &(struct uffdio_writeprotect){range, UFFDIO_WRITEPROTECT_MODE_WP});
    return true;
}

bool os_each_written(uint8_t *from, uint8_t *to, void (*tell)(void *, uint8_t *, uint8_t *), void *whom) {
    enum { RUNS = 64 };
    struct page_region runs[RUNS];
    struct pm_scan_arg scan = {sizeof scan,
                               PM_SCAN_WP_MATCHING | PM_SCAN_CHECK_WPASYNC,
                               WORD(from),
                               WORD(to),
                               .vec = WORD(runs),
                               .vec_len = RUNS,
                               .category_mask = PAGE_IS_WRITTEN,
                               .return_mask = PAGE_IS_WRITTEN};
    for (; scan.start < scan.end; scan.start = scan.walk_end) {
        scan.walk_end = 0;
        int count = ioctl(page_map, PAGEMAP_SCAN, &scan);
        if (count < 0 || scan.walk_end <= scan.start) return false;
        for (int i = 0; i < count; i++) tell(whom, POINTER(runs[i].start), POINTER(runs[i].end));
    }
    return true;
}

/* Each debug register is a perf event, which logs its hit. */
typedef struct {
    int file;
    Word id;
    struct perf_event_mmap_page *log;
} Register;
static Register registers[OS_WATCHPOINTS];

static struct perf_event_attr breakpoint_at(const void *byte, bool writes_only) {
    return (struct perf_event_attr){.type = PERF_TYPE_BREAKPOINT,
                                    .size = PERF_ATTR_SIZE_VER1,
                                    .sample_period = 1,
                                    .sample_type = PERF_SAMPLE_IP,
                                    .bp_type = writes_only ? HW_BREAKPOINT_W : HW_BREAKPOINT_RW,
                                    .bp_addr = WORD(byte),
                                    .bp_len = 1,
                                    .exclude_kernel = 1,
                                    .exclude_hv = 1};
}

static bool open_register(Register *r) {
    static const uint8_t never_touched;
    struct perf_event_attr attributes = breakpoint_at(&never_touched, true);
    attributes.disabled = 1;
    if (!may_make_rare_calls()) return false;
    if ((r->file = (int)syscall(SYS_perf_event_open, &attributes, 0, -1, -1, PERF_FLAG_FD_CLOEXEC)) < 0) return false;
    void *log = mmap(NULL, 2 * PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, r->file, 0);
    if (log == MAP_FAILED) return close(r->file), false;
    r->log = log;
    ioctl(r->file, PERF_EVENT_IOC_ID, &r->id);
    ioctl(r->file, PERF_EVENT_IOC_REFRESH, 1); /* a hit costs microseconds, so the kernel switches it off after one */
    ioctl(r->file, PERF_EVENT_IOC_DISABLE, 0);
    return true;
}

static void *clear_register(Register *r) {
    if (!r->log) return NULL;
    ioctl(r->file, PERF_EVENT_IOC_DISABLE, 0);
    if (!r->log->data_head) return NULL;
    const struct {
        struct perf_event_header header;
        Word code;
    } *first = (const void *)((uint8_t *)r->log + PAGE);
    Word code = first->header.type == PERF_RECORD_SAMPLE ? first->code : 0, id = 0;
    /* Some kernels never restart a register that has had its hit. The application may have reused its descriptor. */
    munmap(r->log, 2 * PAGE), r->log = NULL;
    if (!ioctl(r->file, PERF_EVENT_IOC_ID, &id) && id == r->id) close(r->file), open_register(r);
    return POINTER(code);
}

bool os_open_watchpoints(void) {
    for (int i = 0; i < OS_WATCHPOINTS; i++)
        if (!open_register(&registers[i])) return false;
    return true;
}

bool os_set_watchpoints(const OsWatchpoint *points, int count) {
    for (int i = 0; i < count; i++) {
        struct perf_event_attr attributes = breakpoint_at(points[i].byte, points[i].writes_only);
        if (!registers[i].log || ioctl(registers[i].file, PERF_EVENT_IOC_MODIFY_ATTRIBUTES, &attributes)) return false;
    }
    return true;
}

void os_clear_watchpoints(OsWatchpoint *points, int count) {
    for (int i = 0; i < count; i++) points[i].hit = clear_register(&registers[i]);
}
