/* The block that a process shares with clverdict. `link.h` says how it is used, and `drivers/wire.py` reads it. */
#pragma once
#include "base.h"

enum { STAGE_BYTES = 1 << 16, REPLY_BYTES = 1 << 14, MAX_PROCESSES = 1 << 16 };
typedef struct {
    volatile Word sent, staged;        /* the bytes that have gone into the stream, and those that follow in `bytes` */
    volatile Word reconnections, lost; /* `lost`: the stream could not go on */
    volatile Word asked, sleeps;       /* the latest reply that was wanted, and the latest that was not watched for */
    volatile Word watched, answered, reply_size; /* clverdict's; a size of 0 means that the reply is in the stream */
    uint8_t bytes[STAGE_BYTES], reply[REPLY_BYTES];
} Stage;

/* What opens a stream. It is not counted as sent. */
typedef struct {
    uint32_t process_id, number;
} Greeting;

/* In the session's folder, under the greeting's number. Only clverdict-record has streams in files. */
#define BLOCK_FILE "%s/%u.block"
#define STREAM_FILE "%s/%u.stream"
/* Folders, which say that a process could not be followed, and that one has loaded a driver by itself. */
#define LOST_MARK "%s/lost"
#define BYPASS_MARK "%s/bypassed"
