#include "link.h"
#include "constants.h"
#include "os.h"
#include "settings.h"
#include "stage.h"

static Stage *stage;
static Greeting greeting;
static OsStream stream;
static Buffer received;
static size_t reply_end; /* what follows it in `received` is bulk data */

bool is_linked(void) { return stream.is_open; }
void hang_up(void) { os_close(&stream); }

static void give_up(void) {
    stage->lost = true;
    hang_up();
}

static bool open_stream(bool again) {
    char path[PATH_BYTES];
    if (!settings.capturing) return os_connect(&stream, settings.session, again);
    snprintf(path, sizeof path, STREAM_FILE, settings.session, greeting.number);
    return os_open_to_append(&stream, path);
}

bool open_link(void) {
    char path[PATH_BYTES];
    bool is_taken = true;
    if (!*settings.session) return false;
    stage = NULL;
    for (uint32_t number = 0; !stage && is_taken && number < MAX_PROCESSES; number++) {
        greeting = (Greeting){os_process_id(), number};
        snprintf(path, sizeof path, BLOCK_FILE, settings.session, number);
        stage = os_share(path, sizeof *stage, &is_taken);
    }
    if (stage && open_stream(false) && os_send(&stream, &greeting, sizeof greeting)) return true;
    hang_up();
    snprintf(path, sizeof path, LOST_MARK, settings.session);
    os_make_folder(path);
    return false;
}

static void transmit(const void *bytes, size_t size) {
    if (!is_linked()) return;
    if (!os_is_still_ours(&stream)) {
        if (!open_stream(true)) return give_up();
        stage->reconnections++;
    }
    if (!os_send(&stream, bytes, size)) return give_up();
    stage->staged = 0;
    stage->sent += size;
}

void flush_link(void) {
    if (is_linked() && stage->staged) transmit(stage->bytes, (size_t)stage->staged);
}

void send_bulk(const uint8_t *bytes, size_t size) {
    uint32_t header[] = {BULK_MARK, (uint32_t)size};
    flush_link();
    transmit(header, sizeof header);
    transmit(bytes, size);
}

static void begin_message(void) {
    message.used = 0;
    extend(&message, sizeof(uint32_t));
}

void begin_record(const char *name, size_t fields) {
    begin_message();
    put_array(1 + fields);
    put_string(name);
}

static void shrink(Buffer *buffer) {
    if (buffer->room <= 256 << 20) return;
    free(buffer->bytes);
    *buffer = (Buffer){0};
}

void end_record(void) {
    *(uint32_t *)message.bytes = (uint32_t)(message.used - sizeof(uint32_t));
    if (is_linked() && stage->staged + message.used > STAGE_BYTES) flush_link();
    if (!is_linked()) return;
    if (message.used > STAGE_BYTES) {
        transmit(message.bytes, message.used);
        return shrink(&message);
    }
    memcpy(stage->bytes + stage->staged, message.bytes, message.used);
    __atomic_signal_fence(__ATOMIC_RELEASE);
    stage->staged += message.used;
}

void note(const char *record, Word number) {
    begin_record(record, 1);
    put_uint(number);
    end_record();
}

void note_opaque(const char *reason) {
    begin_record("Opaque", 1);
    put_string(reason);
    end_record();
}

/* Says whether the reply has come. Where it seldom does in time, as on a busy machine, watching is seldom tried. It
 * is no success if the other end had to be woken, as it always has on one core. */
static bool watch_for_reply(void) {
    enum { MICROSECONDS = 200, MOST_MISSES = 8 };
    static int misses, skips;
    if (skips) {
        skips--;
        return false;
    }
    bool has_woken = false;
    for (double until = os_seconds() + 1e-6 * MICROSECONDS; stage->answered != stage->asked;) {
        for (int i = 0; i < 32 && stage->answered != stage->asked; i++) __builtin_ia32_pause();
        if (!stage->watched) has_woken = true, flush_link();
        if (os_seconds() > until) {
            misses += misses < MOST_MISSES;
            skips = (1 << misses) / 4;
            return false;
        }
    }
    if (!has_woken) misses = 0;
    return true;
}

static const uint8_t *receive_reply(void) {
    shrink(&received);
    received.used = 0;
    for (size_t wanted = sizeof(uint32_t); is_linked();) {
        size_t have = received.used;
        if (have >= sizeof(uint32_t)) wanted = sizeof(uint32_t) + *(uint32_t *)received.bytes;
        if (have >= wanted) {
            reply_end = wanted;
            return received.bytes + sizeof(uint32_t);
        }
        extend(&received, wanted - have);
        received.used = have + os_receive(&stream, received.bytes + have, received.room - have);
        if (received.used == have) give_up();
    }
    return NULL;
}

const uint8_t *await_reply(void) {
    if (!is_linked() || settings.capturing) return NULL;
    stage->asked++;
    if (!watch_for_reply()) {
        stage->sleeps = stage->asked;
        begin_message();
        end_record();
        flush_link();
    } else if (stage->reply_size) {
        __atomic_signal_fence(__ATOMIC_ACQUIRE);
        return stage->reply + sizeof(uint32_t);
    }
    return receive_reply();
}

void receive_bulk(uint8_t *to, size_t size) {
    size_t have = least(received.used - reply_end, size);
    memcpy(to, received.bytes + reply_end, have);
    reply_end += have;
    for (size_t got; have < size && is_linked(); have += got)
        if (!(got = os_receive(&stream, to + have, size - have))) give_up();
}
