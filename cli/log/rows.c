#include "cli/log/rows.h"

#include <inttypes.h>
#include <time.h>

#include "lib/base/memory.h"
#include "lib/url/destination.h"

enum {
    DATE_WIDTH = 10,
    CLOCK_WIDTH = 8,
    RESULT_WIDTH = 6,
    STATUS_WIDTH = 4,
    METHOD_WIDTH = 7,
    AMOUNT_WIDTH = 5,
    NOTE_WIDTH = 18, /* the longest refusal code */
    LEAST_REQUEST_WIDTH = 16,
    PIPED_REQUEST_WIDTH = 56,
    GREATEST_REQUEST_WIDTH = 100,
    WIDTH_FOR_AMOUNTS = 116,
    WIDTH_FOR_DATES = 140,
};

/* The column at which each field starts. */
struct layout {
    bool has_dates; /* otherwise a line names each new day */
    bool has_amounts;
    size_t sandbox, result, status, method, amounts, request, note;
};

static struct layout lay_out(size_t width)
{
    struct layout at = {.has_dates = width >= WIDTH_FOR_DATES,
                        .has_amounts = width >= WIDTH_FOR_AMOUNTS};
    at.sandbox = (at.has_dates ? DATE_WIDTH + 1 : 0) + CLOCK_WIDTH + 1;
    at.result = at.sandbox + (at.has_dates ? 24 : at.has_amounts ? 16 : 10) + 1;
    at.status = at.result + RESULT_WIDTH + 1;
    at.method = at.status + STATUS_WIDTH + 1;
    at.amounts = at.method + METHOD_WIDTH + 1;
    at.request = at.amounts + (at.has_amounts ? 3 * (AMOUNT_WIDTH + 1) + 1 : 0);
    size_t room = width - size_min(width, at.request + 1 + NOTE_WIDTH);
    room = size_min(size_max(room, LEAST_REQUEST_WIDTH), GREATEST_REQUEST_WIDTH);
    at.note = at.request + (width == UNLIMITED ? PIPED_REQUEST_WIDTH : room) + 1;
    return at;
}

static size_t amount_end(const struct layout *at, size_t index)
{
    return at->amounts + index * (AMOUNT_WIDTH + 1) + AMOUNT_WIDTH;
}

static size_t room_from(const struct screen *screen, size_t column)
{
    return screen->width - size_min(screen->width, column);
}

static void put_word(struct screen *screen, struct slice word, size_t start, size_t next,
                     enum colour colour)
{
    cell_add_word(screen, word.length ? word : SLICE("-"));
    cell_cut(screen, next - start - 1);
    cell_put(screen, start, colour);
}

static void put_heading(struct screen *screen, const struct layout *at)
{
    static const char *const amounts[] = {"UP", "DOWN", "TOOK"};
    put_word(screen, SLICE("TIME"), 0, at->sandbox, COLOUR_BOLD);
    put_word(screen, SLICE("SANDBOX"), at->sandbox, at->result, COLOUR_BOLD);
    put_word(screen, SLICE("RESULT"), at->result, at->status, COLOUR_BOLD);
    put_word(screen, SLICE("HTTP"), at->status, at->method, COLOUR_BOLD);
    put_word(screen, SLICE("METHOD"), at->method, at->amounts, COLOUR_BOLD);
    for (size_t i = 0; at->has_amounts && i < COUNT_OF(amounts); i++) {
        cell_add_word(screen, slice_of(amounts[i]));
        cell_put_right(screen, amount_end(at, i), COLOUR_BOLD);
    }
    put_word(screen, SLICE("REQUEST"), at->request, at->note, COLOUR_BOLD);
    put_word(screen, SLICE("REASON/KEYS"), at->note, UNLIMITED, COLOUR_BOLD);
    screen_end_line(screen);
}

static void put_time(struct rows *rows, const struct layout *at, int64_t moment)
{
    struct screen *screen = rows->screen;
    time_t second = (time_t)(moment / 1000);
    if (!rows->time[0] || second != rows->second) {
        char text[sizeof rows->time] = "";
        struct tm parts;
        if (localtime_r(&second, &parts))
            (void)strftime(text, sizeof text, "%Y-%m-%d %H:%M:%S", &parts);
        if (!at->has_dates && strncmp(text, rows->time, DATE_WIDTH) != 0) {
            cell_add_text(screen, slice_take(slice_of(text), DATE_WIDTH));
            cell_put(screen, 0, COLOUR_BOLD);
            screen_end_line(screen);
        }
        memcpy(rows->time, text, sizeof text);
        rows->second = second;
    }
    cell_add_text(screen, slice_drop(slice_of(rows->time), at->has_dates ? 0 : DATE_WIDTH + 1));
    cell_put(screen, 0, COLOUR_DIM);
}

static void add_duration(struct buffer *cell, uint64_t milliseconds)
{
    static const struct {
        const char *name;
        uint64_t size;
    } units[] = {{"ms", 1}, {"s", 1000}, {"m", 60000}, {"h", 3600000}, {"d", 86400000}};
    size_t unit = 0;
    while (unit + 1 < COUNT_OF(units) && milliseconds / units[unit].size >= 1000)
        unit++;
    uint64_t whole = milliseconds / units[unit].size;
    buffer_put_decimal(cell, whole);
    if (unit == 1 && whole < 100) {
        buffer_put_u8(cell, '.');
        buffer_put_decimal(cell, milliseconds / 100 % 10);
    }
    buffer_append(cell, slice_of(units[unit].name));
}

static void put_amounts(struct screen *screen, const struct layout *at, const struct entry *entry)
{
    cell_add_size(screen, entry->bytes_up);
    cell_put_right(screen, amount_end(at, 0), COLOUR_NONE);
    cell_add_size(screen, entry->bytes_down);
    cell_put_right(screen, amount_end(at, 1), COLOUR_NONE);
    add_duration(&screen->cell, entry->duration_ms);
    cell_put_right(screen, amount_end(at, 2), COLOUR_NONE);
}

/* As a rule spells it: no scheme is HTTPS, and no port is the scheme's own. */
static void add_origin(struct screen *screen, const struct entry *entry, size_t width)
{
    enum scheme scheme = SCHEME_HTTPS;
    bool known = scheme_parse(entry->scheme, &scheme);
    bool has_port = entry->port && (!known || entry->port != scheme_default_port(scheme));
    if (known ? scheme != SCHEME_HTTPS
              : slice_is(entry->scheme, "postgres") || slice_is(entry->scheme, "ssh")) {
        cell_add_word(screen, known ? slice_of(scheme_name(scheme)) : entry->scheme);
        cell_add_word(screen, SLICE("://"));
    }
    size_t around = buffer_length(&screen->cell) + (has_port ? sizeof ":65535" - 1 : 0);
    cell_add_host(screen, entry->host.length ? entry->host : SLICE("-"),
                  width - size_min(width, around));
    if (has_port) {
        buffer_put_u8(&screen->cell, ':');
        buffer_put_decimal(&screen->cell, entry->port);
    }
}

static struct slice learned_mark(const struct entry *entry)
{
    return entry->learned ? SLICE("learned") : SLICE("");
}

/* The path gives way to the note, and the note to the host. */
static void put_request(struct screen *screen, const struct layout *at, const struct entry *entry)
{
    size_t note = size_min(
        learned_mark(entry).length + entry->reason.length + entry->secrets.length, NOTE_WIDTH);
    size_t width = room_from(screen, at->request + (note ? note + 1 : 0));
    add_origin(screen, entry, width);
    size_t origin = buffer_length(&screen->cell);
    if (entry->path.length && entry->path.data[0] != '/')
        cell_add_text(screen, SLICE(" ")); /* or it would read as more of the host */
    cell_add_word(screen, entry->path);
    cell_cut(screen,
             size_max(note ? at->note - at->request - 1 : width, origin + sizeof "/..." - 1));

    /* Where the terminal broke the line, the host would seem to end. */
    bool fits = origin <= room_from(screen, at->request);
    if (!fits)
        screen_end_line(screen);
    else if (buffer_length(&screen->cell) > size_max(width, origin))
        buffer_truncate(&screen->cell, origin);
    cell_put(screen, fits ? at->request : 2, COLOUR_NONE);
}

static void put_note(struct screen *screen, const struct layout *at, struct slice word,
                     enum colour colour)
{
    if (!word.length)
        return;
    size_t start = size_max(at->note, screen->column + 1);
    if (room_from(screen, start) < size_min(word.length, NOTE_WIDTH)) {
        screen_end_line(screen);
        start = size_min(at->note, room_from(screen, NOTE_WIDTH));
    }
    cell_add_word(screen, word);
    cell_cut(screen, room_from(screen, start));
    cell_put(screen, start, colour);
}

static void put_exchange(struct screen *screen, const struct layout *at, const struct entry *entry)
{
    bool open = entry->kind == ENTRY_OPEN;
    bool notable = open || entry->learned || entry->reason.length;
    enum colour colour = entry->denied ? COLOUR_RED : notable ? COLOUR_YELLOW : COLOUR_GREEN;
    put_word(screen, open ? entry->event : entry->decision, at->result, at->status, colour);
    if (entry->status)
        buffer_put_decimal(&screen->cell, entry->status);
    else
        cell_add_word(screen, SLICE("-"));
    cell_put(screen, at->status, COLOUR_NONE);
    put_word(screen, entry->method, at->method, at->amounts, COLOUR_NONE);
    if (at->has_amounts)
        put_amounts(screen, at, entry);
    put_request(screen, at, entry);
    put_note(screen, at, learned_mark(entry), colour);
    put_note(screen, at, entry->reason, colour);
    put_note(screen, at, entry->secrets, COLOUR_MAGENTA);
}

/* A detail may name a host, so it is never cut: each word that does not fit starts a new line. */
static void put_sentence(struct screen *screen, const struct layout *at, struct slice text,
                         enum colour colour)
{
    for (struct slice word; slice_next(&text, ' ', &word);) {
        cell_add_word(screen, word);
        size_t length = buffer_length(&screen->cell);
        if (length > room_from(screen, screen->column + 1))
            screen_end_line(screen);
        cell_put(screen, length > room_from(screen, at->result) ? 2 : at->result, colour);
    }
}

static void put_actor(struct screen *screen, const struct layout *at, const struct entry *entry)
{
    SCOPED(buffer_free) struct buffer text = {0};
    if (entry->by.signal.length || entry->by.user.length)
        buffer_printf(&text, "by %.*s%.*s", SLICE_PRINT(entry->by.signal),
                      SLICE_PRINT(entry->by.user));
    else
        buffer_printf(&text, "by uid %" PRIu64, entry->by.uid);
    if (entry->by.pid)
        buffer_printf(&text, " (pid %" PRIu64 ")", entry->by.pid);
    put_sentence(screen, at, buffer_slice(&text), COLOUR_DIM);
}

static void put_event(struct screen *screen, const struct layout *at, const struct entry *entry)
{
    put_word(screen, entry->event, at->result, at->request, COLOUR_CYAN);
    if (entry->learning)
        put_sentence(screen, at, SLICE("learning"), COLOUR_YELLOW);
    put_sentence(screen, at, entry->outcome, COLOUR_CYAN);
    if (entry->by.is_named)
        put_actor(screen, at, entry);
    if (entry->detail.length)
        put_sentence(screen, at, SLICE("-"), COLOUR_DIM);
    put_sentence(screen, at, entry->detail, COLOUR_NONE);
}

static void put_operations(struct screen *screen, const struct layout *at, struct slice operations)
{
    for (struct slice line; slice_next(&operations, '\n', &line);) {
        screen_end_line(screen);
        cell_add_text(screen, line);
        cell_cut(screen, room_from(screen, at->method));
        cell_put(screen, at->method, COLOUR_CYAN);
    }
}

void rows_write(struct rows *rows, const struct entry *entry)
{
    struct screen *screen = rows->screen;
    struct layout at = lay_out(screen->width);
    if (rows->headed_width != screen->width) {
        rows->headed_width = screen->width;
        put_heading(screen, &at);
    }
    put_time(rows, &at, entry->time);
    put_word(screen, entry->sandbox, at.sandbox, at.result, COLOUR_NONE);
    if (entry->kind == ENTRY_EVENT)
        put_event(screen, &at, entry);
    else
        put_exchange(screen, &at, entry);
    put_operations(screen, &at, entry->operations);
    screen_put_tokens(screen, at.method, entry->tokens);
    screen_end_line(screen);
}
