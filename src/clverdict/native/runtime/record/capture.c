#include "capture.h"
#include "constants.h"
#include "host.h"
#include "pack.h"
#include "stage.h"
#include <cpuid.h>

enum { PIECE_BYTES = 1 << 20 };

static FILE *open_numbered(const char *format, const char *folder, uint32_t number) {
    char path[PATH_BYTES];
    snprintf(path, sizeof path, format, folder, number);
    return os_open_to_read(path);
}

uint32_t count_processes(const char *folder) {
    static uint32_t count;
    for (FILE *block; (block = open_numbered(BLOCK_FILE, folder, count)); count++) fclose(block);
    return count;
}

/* Says whether the file held that much. */
static bool read_start(const char *format, const char *folder, uint32_t number, void *to, size_t size) {
    FILE *file = open_numbered(format, folder, number);
    bool is_whole = file && fread(to, size, 1, file);
    if (file) fclose(file);
    return is_whole;
}

uint32_t process_id_of(const char *folder, uint32_t number) {
    Greeting greeting;
    return read_start(STREAM_FILE, folder, number, &greeting, sizeof greeting) ? greeting.process_id : 0;
}

bool has_mark(const char *mark, const char *folder) {
    char path[PATH_BYTES];
    snprintf(path, sizeof path, mark, folder);
    return !os_make_folder(path);
}

/* As zlib's. */
static uint32_t crc32_of(const uint8_t *bytes, size_t size) {
    static uint32_t table[256];
    for (uint32_t i = table[1] ? 256 : 0; i < 256; i++) {
        table[i] = i;
        for (int bit = 0; bit < 8; bit++) table[i] = table[i] >> 1 ^ (table[i] & 1 ? 0xedb88320u : 0);
    }
    uint32_t crc = ~0u;
    while (size--) crc = crc >> 8 ^ table[(crc ^ *bytes++) & 255];
    return ~crc;
}

/* An empty one ends a part. */
static void write_piece(FILE *file, const void *bytes, size_t size) {
    uint32_t head[] = {(uint32_t)size, crc32_of(bytes, size)};
    fwrite(head, sizeof head, 1, file);
    fwrite(bytes, 1, size, file);
}

static void put_processor(void) {
    uint32_t name[13] = {0};
    for (uint32_t i = 0, *r = name; i < 3; i++, r += 4) __get_cpuid(0x80000002 + i, r, r + 1, r + 2, r + 3);
    put_text((char *)name);
}

static void write_summary(FILE *file, const char *folder, Ending ending, uint32_t count) {
    static Stage stage;
    char text[PATH_BYTES];
    name_system(text);
    put_array(9);
    put_text(text);
    put_processor();
    put_string(VERSION);
    put_uint(ending.process_id);
    put_int(ending.status);
    put_bool(ending.was_interrupted);
    put_bool(has_mark(LOST_MARK, folder));
    put_array(count);
    for (uint32_t i = 0; i < count; i++) {
        put_array(2);
        put_uint(process_id_of(folder, i));
        put_bool(!read_start(BLOCK_FILE, folder, i, &stage, sizeof stage) || stage.lost);
    }
    put_bool(has_mark(BYPASS_MARK, folder));
    write_piece(file, message.bytes, message.used);
    write_piece(file, "", 0);
}

/* What the process has sent, and then what it has only staged. Says whether it could be read. */
static bool write_stream(FILE *file, const char *folder, uint32_t number) {
    static Stage stage;
    static uint8_t piece[PIECE_BYTES];
    Word copied = 0;
    FILE *stream = open_numbered(STREAM_FILE, folder, number);
    if (stream && fread(piece, sizeof(Greeting), 1, stream))
        for (size_t size; (size = fread(piece, 1, sizeof piece, stream)); copied += size)
            write_piece(file, piece, size);
    bool failed = stream && ferror(stream);
    if (stream) fclose(stream);
    if (read_start(BLOCK_FILE, folder, number, &stage, sizeof stage) && stage.staged <= STAGE_BYTES) {
        Word known = copied - stage.sent; /* it may have ended while it sent them */
        if (known < stage.staged) write_piece(file, stage.bytes + known, (size_t)(stage.staged - known));
    }
    write_piece(file, "", 0);
    return !failed;
}

bool write_capture(FILE *file, const char *folder, Ending ending) {
    uint32_t count = count_processes(folder);
    bool is_whole = true;
    fputs(CAPTURE_MAGIC, file);
    fwrite(&(uint32_t){CAPTURE_FORMAT}, sizeof(uint32_t), 1, file);
    write_summary(file, folder, ending, count);
    for (uint32_t i = 0; i < count; i++) is_whole &= write_stream(file, folder, i);
    is_whole &= !ferror(file);
    return !fclose(file) && is_whole;
}
