/* The stream to clverdict: messages, each after its 32-bit length.
 *
 * Small messages gather in a block that clverdict shares, and go to the socket in batches. What has not gone when
 * the process dies is still in that block, so a crash loses nothing and a call costs no system call. Large
 * data goes apart, straight from and to the application's memory: before its message, or after its reply.
 *
 * Short replies come through the block too. For a moment each side watches it for the other's word, so a quick
 * exchange needs no system call either. Whoever stops watching first is woken through the socket: we say so with an
 * empty message, after which the reply comes that way.
 *
 * The application may close our descriptor, and open something else under its number. So it is checked before each
 * use, and the stream goes on over a new socket. If it cannot, the block says that the rest is lost. */
enum { STAGE_BYTES = 1 << 16, REPLY_BYTES = 1 << 14 };
static struct Stage {
    volatile Word sent, staged, reconnections, lost, asked, sleeps; /* the last two count replies */
    volatile Word watched, answered, reply_size;                   /* clverdict's; a size of 0 means the socket */
    uint8_t bytes[STAGE_BYTES], reply[REPLY_BYTES];
} *stage;
static char session[4096]; /* its folder */
static int channel = -1;
static Word channel_identity;
static Buffer in;
static size_t in_taken; /* what follows in it belongs to bulk data */

static void hang_up(void) {
    if (channel >= 0 && os_identity(channel) == channel_identity) close(channel);
    channel = -1;
}
static void give_up_link(void) {
    stage->lost = true;
    hang_up();
}

static bool open_channel(const char *name) {
    channel_identity = os_identity(channel = os_connect(session, name));
    return channel >= 0;
}

static bool open_link(void) {
    if (!*session) return false;
    uint32_t greeting[2] = {(uint32_t)getpid()};
    if (open_channel("socket") && (stage = os_share(session, &greeting[1], sizeof *stage)) && os_send(channel, (uint8_t *)greeting, sizeof greeting)) return true;
    hang_up();
    os_leave_mark(session, "lost");
    return false;
}

static void transmit(const uint8_t *bytes, size_t size) {
    if (os_identity(channel) != channel_identity) {
        if (!open_channel("again")) return give_up_link();
        stage->reconnections++;
    }
    if (!os_send(channel, bytes, size)) return give_up_link();
    stage->staged = 0;
    stage->sent += size;
}
static void flush(void) {
    if (channel >= 0 && stage->staged) transmit(stage->bytes, (size_t)stage->staged);
}

static void send_bulk(const uint8_t *bytes, size_t size) {
    uint32_t header[] = {BULK_MARK, (uint32_t)size};
    flush();
    if (channel >= 0) transmit((const uint8_t *)header, sizeof header);
    if (channel >= 0) transmit(bytes, size);
}

static void begin(const char *record, size_t fields) {
    out.used = 0;
    extend(&out, 4);
    put_array(1 + fields);
    put_string(record);
}

static void shrink(Buffer *buffer) {
    if (buffer->room > 256 << 20) free(buffer->bytes), *buffer = (Buffer){0};
}

static void end(void) {
    memcpy(out.bytes, &(uint32_t){(uint32_t)(out.used - 4)}, 4);
    if (channel >= 0 && stage->staged + out.used > STAGE_BYTES) flush();
    if (channel < 0) return;
    if (out.used > STAGE_BYTES) {
        transmit(out.bytes, out.used);
        return shrink(&out);
    }
    memcpy(stage->bytes + stage->staged, out.bytes, out.used);
    __atomic_signal_fence(__ATOMIC_RELEASE);
    stage->staged += out.used;
}

static void note(const char *record, Word number) {
    begin(record, 1);
    put_uint(number);
    end();
}
static void note_opaque(const char *reason) {
    begin("Opaque", 1);
    put_string(reason);
    end();
}

/* Says whether the reply has come. Where it seldom does in time, as on a busy machine, watching is seldom tried. */
static bool watch_for_reply(void) {
    enum { MICROSECONDS = 200, MOST_MISSES = 8 };
    static int misses, skips;
    if (skips) return skips--, false;
    for (double until = os_seconds() + 1e-6 * MICROSECONDS; stage->answered != stage->asked;) {
        for (int i = 0; i < 32 && stage->answered != stage->asked; i++) __builtin_ia32_pause();
        if (!stage->watched) flush();
        if (os_seconds() > until) return misses += misses < MOST_MISSES, skips = (1 << misses) / 4, false;
    }
    return misses = 0, true;
}

/* The answer to what was sent last, or NULL if clverdict has gone. */
static const uint8_t *await(void) {
    if (channel < 0) return NULL;
    stage->asked++;
    if (!watch_for_reply()) stage->sleeps = stage->asked, out.used = 0, extend(&out, 4), end(), flush();
    else if (stage->reply_size) return __atomic_signal_fence(__ATOMIC_ACQUIRE), stage->reply + 4;
    shrink(&in);
    in.used = 0;
    for (size_t wanted = 4; channel >= 0;) {
        size_t have = in.used;
        if (have >= 4) wanted = 4 + (size_t)*(uint32_t *)in.bytes;
        if (have >= wanted) return in_taken = wanted, in.bytes + 4;
        extend(&in, wanted - have);
        size_t got = os_receive(channel, in.bytes + have, in.room - have);
        in.used = have + got;
        if (!got) give_up_link();
    }
    return NULL;
}

static void receive_bulk(uint8_t *to, size_t size) {
    size_t have = in.used - in_taken < size ? in.used - in_taken : size;
    memcpy(to, in.bytes + in_taken, have), in_taken += have;
    for (size_t got; have < size && channel >= 0; have += got)
        if (!(got = os_receive(channel, to + have, size - have))) give_up_link();
}
