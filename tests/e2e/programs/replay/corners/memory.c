/* Mappings, and files behind them. Like all corners, each case also passes natively. */
#include <linux/falloc.h>
#include <sys/auxv.h>
#include <sys/personality.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/shm.h>
#include <sys/uio.h>

#include "../cases.h"

static const size_t page = PAGE;

static char *map_file(int fd, size_t count, int protection, int flags, size_t first)
{
    char *pages = mmap(NULL, count * page, protection, flags, fd, (off_t)(first * page));
    CHECK(pages != MAP_FAILED);
    return pages;
}

static char *random_pages(size_t count, int flags)
{
    char *pages = map_pages(count, flags);
    CHECK(getrandom(pages, count * page, 0) == (ssize_t)(count * page));
    return pages;
}

static char *map_at(void *address, size_t count, int protection)
{
    CHECK(mmap(address, count * page, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) ==
          address);
    return address;
}

CASE(heap_at_odd_ends)
{
    char *start = sbrk(0);
    CHECK(brk(start + 5000) == 0);
    memset(start, 7, 5000);
    CHECK(brk(start + 11) == 0 && brk(start + 9000) == 0 && syscall(SYS_brk, 1) > 1);
    SUCCEEDS(CHECK(brk(start + 99999) == 0), show("child", start, 99999));
    show("heap", start, 9000);
}

CASE(heap_with_a_hole)
{
    char *start = (char *)(((uintptr_t)sbrk(9 * PAGE) + page) & -page);
    CHECK(munmap(start + page, page) == 0 && mprotect(start + 3 * page, page, PROT_READ) == 0);
    CHECK(brk(start) == 0 && brk(start + 6 * page) == 0);
    show("heap", memset(start + page, 1, 3 * page), 5 * page);
}

CASE(remap_joined_mappings)
{
    char *pages = random_pages(8, MAP_PRIVATE);
    CHECK(munmap(pages + 2 * page, 2 * page) == 0);
    memset(map_at(pages + 2 * page, 2, READ_WRITE), 3, page);
    char *moved = mremap(pages, 4 * page, 40 * page, MREMAP_MAYMOVE);
    show("moved", moved == MAP_FAILED ? pages : moved, 4 * page);
}

CASE(remap_joined_parts_of_a_file)
{
    int fd = random_file(4 * page);
    char *pages = map_file(fd, 4, READ_WRITE, MAP_SHARED, 0);
    CHECK(mmap(pages + page, page, READ_WRITE, MAP_SHARED | MAP_FIXED, fd, PAGE) == pages + page);
    CHECK((pages = mremap(pages, 2 * page, 4 * page, MREMAP_MAYMOVE)) != MAP_FAILED);
    show("file", pages, 4 * page);
}

CASE(remap_over_and_short)
{
    char *from = random_pages(4, MAP_PRIVATE), *to = random_pages(6, MAP_SHARED);
    CHECK(mremap(from, 4 * page - 5, 2 * page + 1, MREMAP_MAYMOVE | MREMAP_FIXED, to + page) ==
          to + page);
    CHECK(mremap(to + page, 3 * page, page + 1, 0) == to + page);
    show("kept", to, 3 * page);
    DIES_OF(SIGSEGV, spins = *(volatile uint8_t *)(to + 3 * page));
}

CASE(remap_and_keep)
{
    char *old = random_pages(2, MAP_PRIVATE), *shared = random_pages(2, MAP_SHARED);
    char *moved = mremap(old, 2 * page, 2 * page, MREMAP_MAYMOVE | 4, NULL);
    char *alias = mremap(shared, 0, 2 * page, MREMAP_MAYMOVE);
    NEEDS(moved != MAP_FAILED);
    alias[9] = 'a';
    CHECK(!old[1] && shared[9] == 'a');
    show("moved", moved, 2 * page), show("alias", alias, 2 * page);
}

CASE(remap_shared_memory_larger)
{
    char *pages = random_pages(2, MAP_SHARED);
    CHECK(mremap(pages, 2 * page, page, 0) == pages);
    CHECK((pages = mremap(pages, page, 3 * page, MREMAP_MAYMOVE)) != MAP_FAILED);
    show("pages", pages, 2 * page);
    DIES_OF(SIGBUS, pages[2 * page] = 1);
}

CASE(file_grows_under_its_mappings)
{
    int fd = random_file(100);
    char *shared = map_file(fd, 3, READ_WRITE, MAP_SHARED, 0);
    char *private = map_file(fd, 3, READ_WRITE, MAP_PRIVATE, 0);
    DIES_OF(SIGBUS, spins = *(volatile uint8_t *)(private + page));
    CHECK(pwrite(fd, "far", 3, 2 * PAGE) == 3 && private[2 * page] == 'f');
    SUCCEEDS(shared[page] = 'c', CHECK(pwrite(fd, "kid", 3, 5) == 3));
    show("shared", shared, 3 * page), show("private", private, 3 * page);
}

CASE(file_is_emptied_by_an_open)
{
    int fd = open("emptied", O_RDWR | O_CREAT, 0600);
    CHECK(write(fd, memset(buffer, 5, page), page) == PAGE);
    char *pages = map_file(fd, 1, PROT_READ, MAP_SHARED, 0);
    CHECK(close(open("emptied", O_WRONLY | O_TRUNC)) == 0 && ftruncate(fd, PAGE) == 0 && !*pages);
    CHECK(pwrite(fd, "ab", 2, 0) == 2 && truncate("emptied", 1) == 0);
    show("page", pages, page);
}

CASE(file_is_emptied_through_proc)
{
    const char *folders[] = {"/proc/self/fd", "/proc/thread-self/fd", "/dev/fd"};
    int fd = random_file(page);
    char *pages = map_file(fd, 1, PROT_READ, MAP_SHARED, 0), path[64];
    for (size_t i = 0; i < sizeof folders / sizeof *folders; i++) {
        snprintf(path, sizeof path, "%s/%d", folders[i], fd);
        CHECK(pwrite(fd, "ab", 2, 0) == 2 && truncate(path, 1) == 0 && ftruncate(fd, PAGE) == 0);
        show("page", pages, page);
    }
}

CASE(file_grows_over_what_lay_beyond_its_end)
{
    int fd = random_file(100);
    char *pages = map_file(fd, 1, READ_WRITE, MAP_SHARED, 0);
    pages[200] = 1;
    CHECK(pwrite(fd, "a", 1, 300) == 1);
    show("page", pages, page);
}

CASE(file_loses_its_own_pages)
{
    int fd = random_file(2 * page);
    char *private = memset(map_file(fd, 2, READ_WRITE, MAP_PRIVATE, 0), 1, 2 * page);
    CHECK(ftruncate(fd, 10) == 0 && ftruncate(fd, 2 * PAGE) == 0 && !private[page]);
    show("private", private, 2 * page);
}

CASE(file_is_appended_to)
{
    int fd = random_file(10);
    char *pages = map_file(fd, 1, PROT_READ, MAP_SHARED, 0);
    CHECK(fcntl(fd, F_SETFL, O_APPEND) == 0 && pwrite(fd, "end", 3, 0) == 3 && pages[10] == 'e');
    CHECK(writev(fd, (struct iovec[]){{"a", 1}, {"bc", 2}}, 2) == 3);
    show("page", pages, page);
}

CASE(file_is_written_by_the_kernel)
{
    int fd = random_file(4 * page), other = random_file(page);
    char *pages = map_file(fd, 4, PROT_READ, MAP_SHARED, 0);
    CHECK(lseek(fd, 7, SEEK_SET) == 7 && sendfile(fd, other, &(off_t){0}, 99) == 99);
    tell();
    CHECK(splice(ends[0], NULL, fd, &(off_t){PAGE}, 1, 0) == 1);
    printf("%zd\n", copy_file_range(other, &(off_t){1}, fd, &(off_t){2000}, 50, 0));
    printf("%d\n", fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 2 * PAGE, 100));
    show("pages", pages, 4 * page);
}

CASE(file_is_read_into_itself)
{
    int fd = random_file(2 * page);
    char *pages = map_file(fd, 2, READ_WRITE, MAP_SHARED, 0);
    char *again = map_file(dup(fd), 1, PROT_READ, MAP_PRIVATE, 1);
    CHECK(pread(fd, pages + page, 99, 0) == 99 && pwrite(fd, again, 50, 200) == 50);
    CHECK(msync(pages, page, MS_SYNC) == 0 && again[3] == pages[3]);
    show("pages", pages, 2 * page);
}

CASE(file_is_made_writable_later)
{
    int fd = random_file(page);
    volatile char *pages = map_file(fd, 1, PROT_NONE, MAP_SHARED, 0);
    CHECK(pwrite(fd, "", 1, 0) == 1 && mprotect((char *)pages, page, READ_WRITE) == 0);
    pid_t child = CHILD(*map_file(fd, 1, READ_WRITE, MAP_SHARED, 0) = 1);
    while (!*pages)
        spins++;
    printf("%ld %d\n", spins, status_of(child));
}

CASE(file_is_shared_across_an_exec)
{
    int fd = open("across", O_RDWR | O_CREAT | O_TRUNC, 0600);
    CHECK(ftruncate(fd, PAGE) == 0);
    volatile char *pages = map_file(fd, 1, PROT_READ, MAP_PRIVATE, 0);
    pid_t child = CHILD(execlp("sh", "sh", "-c", "echo text 1<>across", NULL));
    while (!*pages)
        spins++;
    printf("%ld %d\n", spins, status_of(child));
}

CASE(large_and_sparse)
{
    const size_t size = 5UL << 30;
    int fd = memfd_create("sparse", MFD_ALLOW_SEALING);
    CHECK(pwrite(fd, "z", 1, (off_t)size - 1) == 1);
    char *pages = map_file(fd, size / page, READ_WRITE, MAP_SHARED, 0);
    pages[size / 2] = pages[size - 1];
    CHECK(fcntl(fd, F_ADD_SEALS, F_SEAL_GROW) == 0 && fcntl(fd, F_GET_SEALS) == F_SEAL_GROW);
    SUCCEEDS(show("middle", pages + size / 2, page));
    char *anonymous = map_pages(size / page, MAP_SHARED | MAP_NORESERVE);
    anonymous[size / 3] = 1;
}

CASE(vast_reservation)
{
    const size_t size = 60UL << 40;
    char *start = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    NEEDS(start != MAP_FAILED);
    show("end", memset(map_at(start + size - page, 1, READ_WRITE), 1, 9), page);
    SUCCEEDS(CHECK(munmap(start, size) == 0));
}

CASE(zero_device)
{
    int fd = open("/dev/zero", O_RDWR);
    char *shared = map_file(fd, 2, READ_WRITE, MAP_SHARED, 0);
    char *private = map_file(fd, 2, READ_WRITE, MAP_PRIVATE, 3);
    char *fixed = map_file(open("/dev/zero", O_RDONLY), 1, PROT_READ, MAP_SHARED, 0);
    SUCCEEDS(*shared = *private = 1);
    CHECK(*shared && !*private && !*fixed);
    CHECK((private = mremap(private, 2 * page, 9 * page, MREMAP_MAYMOVE)) != MAP_FAILED);
    show("private", private, 9 * page);
}

CASE(advice)
{
    char *shared = random_pages(3, MAP_SHARED), *private = random_pages(4, MAP_PRIVATE);
    CHECK(madvise(shared, page, MADV_REMOVE) == 0 && !shared[1] && !shared[2]);
    CHECK(madvise(shared + page, page, MADV_DONTNEED) == 0 && munmap(private + page, page) == 0);
    CHECK(FAILS(madvise(private, 3 * page, MADV_DONTNEED), ENOMEM));
    CHECK(FAILS(madvise(shared, page, MADV_FREE), EINVAL));
    CHECK(FAILS(madvise(private + 1, page, MADV_DONTNEED), EINVAL));
    show("shared", shared, 3 * page), show("private", private + 2 * page, 2 * page);
}

CASE(advice_stops_at_locked_pages)
{
    char *pages = random_pages(3, MAP_PRIVATE);
    NEEDS(mlock(pages + page, page) == 0);
    CHECK(FAILS(madvise(pages, 3 * page, MADV_DONTNEED), EINVAL));
    show("pages", pages, 3 * page);
}

CASE(advice_through_a_descriptor)
{
    char *pages = random_pages(2, MAP_PRIVATE);
    long self = syscall(SYS_pidfd_open, getpid(), 0);
    NEEDS(syscall(440, self, &(struct iovec){pages, page}, 1, MADV_DONTNEED, 0) == PAGE);
    show("pages", pages, 2 * page);
}

CASE(guard_regions)
{
    enum { INSTALL = 102, REMOVE };
    char *pages = random_pages(3, MAP_PRIVATE);
    NEEDS(madvise(pages + page, page, INSTALL) == 0);
    DIES_OF(SIGSEGV, pages[page] = 1);
    SUCCEEDS(pages[2 * page] = 1);
    CHECK(madvise(pages + page, page, REMOVE) == 0);
    show("pages", pages, 3 * page);
}

CASE(protection_fails_halfway)
{
    char *pages = map_pages(2, MAP_PRIVATE);
    CHECK(mprotect(pages, page, PROT_NONE) == 0);
    CHECK(mmap(pages + page, page, PROT_READ, MAP_SHARED | MAP_FIXED, open(own_path, O_RDONLY), 0));
    CHECK(FAILS(mprotect(pages, 2 * page, READ_WRITE), EACCES));
    *pages = 1;
    show("pages", pages, 2 * page);
}

CASE(mapping_fails_after_unmapping)
{
    char *pages = random_pages(1, MAP_PRIVATE);
    CHECK(mmap(pages, page, PROT_READ, MAP_SHARED | MAP_FIXED, ends[0], 0) == MAP_FAILED);
    CHECK(mmap(pages, page, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) ==
          MAP_FAILED);
    CHECK(mmap(NULL, 0, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED);
    show("page", pages, page);
}

CASE(growing_down)
{
    char *room = map_pages(1024, MAP_PRIVATE), *top = room + 1023 * page;
    CHECK(munmap(room, 1024 * page) == 0);
    CHECK(mmap(top, page, READ_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_GROWSDOWN, -1,
               0) == top);
    top[-1] = 1;
    CHECK(getrandom(top - 3 * page, 8, 0) == 8);
    CHECK(mprotect(top, page, PROT_READ | PROT_GROWSDOWN) == 0);
    DIES_OF(SIGSEGV, *(top - 2 * page) = 1);
    show("stack", top - 3 * page, 4 * page);
}

CASE(stack_grown_by_a_call_that_writes_nothing)
{
    char *low = (char *)(((uintptr_t)__builtin_frame_address(0) - (1 << 20)) & -page);
    CHECK(FAILS(access(low, F_OK), ENOENT) && mprotect(low, page, READ_WRITE | PROT_EXEC) == 0);
    *low = (char)0xc3;
    ((void (*)(void))low)();
}

CASE(segments)
{
    int id = shmget(IPC_PRIVATE, 3 * page + 1, 0600);
    char *first = shmat(id, NULL, 0), *second = shmat(id, NULL, SHM_RDONLY);
    struct shmid_ds status;
    CHECK(shmctl(id, IPC_RMID, NULL) == 0 && shmctl(id, IPC_STAT, &status) == 0);
    CHECK(getrandom(first, 4 * page, 0) == 4 * PAGE && munmap(first + page, page) == 0);
    char *between = memset(map_at(first + page, 1, READ_WRITE), 4, page);
    CHECK(shmdt(first) == 0 && *between == 4);
    DIES_OF(SIGSEGV, first[3 * page] = 1);
    CHECK(shmat(id, second + 1, SHM_RND | SHM_REMAP) == second && status.shm_nattch == 2);
    show("segment", memset(second, 1, 9), 4 * page);
}

CASE(pages_of_a_file_in_another_order)
{
    char *pages = map_file(random_file(3 * page), 3, READ_WRITE, MAP_SHARED, 0);
    NEEDS(remap_file_pages(pages, page, 0, 2, 0) == 0);
    pages[1]++;
    CHECK(pages[1] == pages[2 * page + 1]);
    show("pages", pages, 3 * page);
}

CASE(low_addresses_and_readable_code)
{
    CHECK(personality(READ_IMPLIES_EXEC) != -1);
    uint8_t *low = (uint8_t *)map_pages(1, MAP_PRIVATE | MAP_32BIT);
    memcpy(low, (uint8_t[]){0xb8, SYS_getpid, 0, 0, 0, 0x0f, 0x05, 0xc3}, 8);
    CHECK(((pid_t(*)(void))low)() == getpid());
}

CASE(memory_through_proc)
{
    char *pages = random_pages(2, MAP_PRIVATE), path[64];
    CHECK(mprotect(pages, page, PROT_NONE) == 0);
    pid_t child = CHILD(hear(), mprotect(pages, page, PROT_READ), show("child", pages, 2 * page));
    snprintf(path, sizeof path, "/proc/%d/task/%d/mem", child, child);
    int fd = open(path, O_RDWR);
    CHECK(lseek(fd, (off_t)(pages + page - 2), SEEK_SET) > 0);
    CHECK(writev(fd, (struct iovec[]){{"ab", 2}, {"cd", 2}}, 2) == 4 && read(fd, buffer, 9) == 9);
    tell();
    CHECK(status_of(child) == 0);
}

CASE(memory_of_another_process)
{
    char *pages = random_pages(2, MAP_PRIVATE);
    CHECK(munmap(pages + page, page) == 0);
    pid_t child =
        CHILD(while (!caught) spins++; printf("%ld\n", spins); show("child", pages, page));
    struct iovec here = {memset(buffer, 1, 99), 99}, there = {pages + page - 9, 99};
    NEEDS(process_vm_writev(child, &here, 1, &there, 1, 0) == 9 || kill(child, SIGKILL));
    CHECK(process_vm_readv(child, &here, 1, &(struct iovec){pages, 50}, 1, 0) == 50);
    CHECK(process_vm_writev(child, &here, 1, &(struct iovec){(void *)&caught, 8}, 1, 0) == 8);
    CHECK(status_of(child) == 0);
}

static int is_needed(const char *line)
{
    return strstr(line, own_path) || strstr(line, "[heap]") || strstr(line, "[stack]") ||
           strstr(line, ".so") || strstr(line, "[vsyscall]") || strstr(line, " 0 \n");
}

/* Which takes away the vdso, and whatever a tool has put there. */
static void unmap_the_rest(void)
{
    char line[512];
    unsigned long ranges[32][2], count = 0;
    FILE *maps = fopen("/proc/self/maps", "r");
    while (count < 32 && fgets(line, sizeof line, maps))
        if (!is_needed(line)) {
            char *end;
            ranges[count][0] = strtoul(line, &end, 16);
            ranges[count++][1] = strtoul(end + 1, NULL, 16);
        }
    while (count--)
        munmap((void *)ranges[count][0], ranges[count][1] - ranges[count][0]);
}

CASE(all_else_is_unmapped)
{
    unmap_the_rest();
    SUCCEEDS(printf("%d\n", getpid()));
}

static void *read_a_byte(void *tid)
{
    *(volatile pid_t *)tid = gettid();
    hear();
    return NULL;
}

CASE(all_else_is_unmapped_while_a_thread_sleeps)
{
    static volatile pid_t tid;
    pthread_t reader = start_thread(read_a_byte, (void *)&tid);
    while (!tid)
        usleep(100);
    await_sleep(tid);
    unmap_the_rest();
    tell();
    pthread_join(reader, NULL);
}

CASE(the_vdso_is_read_and_protected)
{
    char *vdso = (char *)getauxval(AT_SYSINFO_EHDR);
    NEEDS(vdso);
    show("header", vdso, 64);
    printf("%d %ld\n", mprotect(vdso, page, PROT_READ | PROT_EXEC), time(NULL));
}

CASE(little_address_space_and_no_descriptor)
{
    struct rlimit limit;
    CHECK(getrlimit(RLIMIT_NOFILE, &limit) == 0);
    CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){8, limit.rlim_max}) == 0);
    CHECK(setrlimit(RLIMIT_AS, &(struct rlimit){64 << 20, RLIM_INFINITY}) == 0);
    while (dup(0) >= 0)
        continue;
    SUCCEEDS(CHECK(getrlimit(RLIMIT_NOFILE, &limit) == 0), printf("%lu\n", limit.rlim_cur));
}

CASE(protection_keys)
{
    int key = pkey_alloc(0, PKEY_DISABLE_WRITE);
    char *pages = random_pages(1, MAP_PRIVATE);
    NEEDS(key >= 0);
    CHECK(pkey_mprotect(pages, page, READ_WRITE, key) == 0 && pkey_get(key) == PKEY_DISABLE_WRITE);
    DIES_OF(SIGSEGV, *pages = 1);
    keep_company();
    tell();
    CHECK(FAILS(read(ends[0], pages, 1), EFAULT) && pkey_set(key, 0) == 0);
    show("page", memset(pages, 1, 1), page);
}

CASE(placement_of_memory)
{
    char *pages = random_pages(4, MAP_PRIVATE);
    unsigned char present[4];
    int mode = -1, status[1] = {-1};
    unsigned long nodes[16] = {0};
    CHECK(madvise(pages, page, MADV_DONTNEED) == 0 && mincore(pages, 4 * page, present) == 0);
    syscall(SYS_get_mempolicy, &mode, nodes, 1024, NULL, 0);
    syscall(SYS_mbind, pages, page, 0, NULL, 0, 0);
    syscall(SYS_move_pages, 0, 1, (void *[]){pages + page}, NULL, status, 0);
    printf("%d %d %d %d\n", present[0], present[1], mode, *status);
}
