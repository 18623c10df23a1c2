/* The default audit log's files in the state folder: NAME, and NAME.1 (the newest) to NAME.4. */
#pragma once

#define AUDIT_FILE_NAME "audit.jsonl"

enum {
    AUDIT_OLD_FILES = 4,
    AUDIT_FILE_SIZE = 64 * 1024 * 1024, /* a file of this size is rotated before the next write */
};
