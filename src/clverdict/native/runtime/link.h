/* The stream to clverdict: messages, each after its 32-bit length. All of it needs the lock.
 *
 * Small messages gather in a block that clverdict shares, and go into the stream in batches. What has not gone when
 * the process dies is still in that block, so a crash loses nothing and a call costs no system call. Large
 * data goes apart, straight from and to the application's memory: before its message, or after its reply.
 *
 * Short replies come through the block too. For a moment each side watches it for the other's word, so a quick
 * exchange needs no system call either. Whoever stops watching first is woken through the stream: we say so with an
 * empty message, after which the reply comes that way.
 *
 * The application may close our descriptor, and open something else under its number. So it is checked before each
 * use, and the stream goes on over a new one. If it cannot, the block says that the rest is lost. */
#pragma once
#include "pack.h"

/* A failure leaves a mark in the session's folder. Records then go nowhere. */
bool open_link(void);
bool is_linked(void);
void hang_up(void);
/* Otherwise clverdict finds what is staged only after a quiet spell. */
void flush_link(void);

/* The fields are put between these two. */
void begin_record(const char *name, size_t fields);
void end_record(void);
void note(const char *record, Word number);
void note_opaque(const char *reason);
/* Before the end of the record that it belongs to. */
void send_bulk(const uint8_t *bytes, size_t size);

/* The answer to what was sent last, or NULL if nobody will give one. */
const uint8_t *await_reply(void);
void receive_bulk(uint8_t *to, size_t size);
