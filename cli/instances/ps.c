/* keyhole ps: the user's running sandboxes. */
#include <inttypes.h>
#include <stdio.h>

#include "cli/arguments.h"
#include "cli/commands.h"
#include "cli/instances/sandboxes.h"
#include "cli/output.h"
#include "cli/table.h"
#include "ipc/audit_record.h"
#include "lib/base/encoding.h"

enum {
    COMMAND_WIDTH = 60, /* bytes, in the table */
};

static const char help[] =
    "usage: keyhole ps [--json]\n"
    "\n"
    "Lists your running sandboxes and the ports that they publish. `keyhole exec` runs another\n"
    "command in one.\n"
    "\n"
    "  --json               one JSON object for each, with its whole command\n"
    "\n"
    "The exit status is 1 if an instance does not answer, as when it is suspended.\n"
    "\n"
    "example:\n"
    "  keyhole ps\n";

static uint64_t age_in_seconds(const struct instance *instance)
{
    uint64_t now = audit_clock();
    uint64_t started = protocol_number(instance->reply, "started");
    return now > started ? (now - started) / 1000000 : 0;
}

static void add_age(struct words *cells, uint64_t seconds)
{
    uint64_t minutes = seconds / 60;
    uint64_t hours = minutes / 60;
    if (hours >= 24)
        words_add_format(cells, "%" PRIu64 "d%" PRIu64 "h", hours / 24, hours % 24);
    else if (hours)
        words_add_format(cells, "%" PRIu64 "h%" PRIu64 "m", hours, minutes % 60);
    else if (minutes)
        words_add_format(cells, "%" PRIu64 "m", minutes);
    else
        words_add_format(cells, "%" PRIu64 "s", seconds);
}

static void put_command(struct buffer *text, const struct instance *instance, char separator,
                        void (*put)(struct buffer *, struct slice))
{
    const json_t *command = json_object_get(instance->reply, "command");
    for (size_t i = 0; i < json_array_size(command); i++) {
        SCOPED(buffer_free) struct buffer word = {0};
        decode_percent(&word, slice_of(json_string_value(json_array_get(command, i))), false);
        if (i)
            buffer_put_u8(text, (uint8_t)separator);
        put(text, buffer_slice(&word));
    }
}

static void put_word(struct buffer *text, struct slice word)
{
    if (word.length && slice_is_alphanumeric(word, "-_./=:,@+"))
        buffer_append(text, word);
    else
        encode_shell_word(text, word);
}

/* As --publish spells them. */
static void add_ports(struct words *cells, const json_t *ports)
{
    SCOPED(buffer_free) struct buffer text = {0};
    for (size_t i = 0; i < json_array_size(ports); i++) {
        uint64_t host_port = protocol_number(json_array_get(ports, i), "host_port");
        uint64_t port = protocol_number(json_array_get(ports, i), "port");
        buffer_printf(&text, "%s%" PRIu64, i ? "," : "", host_port);
        if (port != host_port)
            buffer_printf(&text, ":%" PRIu64, port);
    }
    WORDS_ADD(cells, buffer_length(&text) ? buffer_string(&text) : "-");
}

/* An older instance does not say. */
static const char *isolation_of(const struct instance *instance)
{
    const char *name = protocol_string(instance->reply, "isolation");
    return name[0] ? name : "namespace";
}

static void add_row(struct words *cells, const struct instance *instance, bool shows_isolation)
{
    SCOPED_STRING folder = sandboxes_folder(instance);
    SCOPED(buffer_free) struct buffer command = {0};
    put_command(&command, instance, ' ', put_word);
    if (buffer_length(&command) > COMMAND_WIDTH) {
        buffer_truncate(&command, COMMAND_WIDTH);
        buffer_append(&command, SLICE("..."));
    }
    WORDS_ADD(cells, protocol_string(instance->greeting, "sandbox"));
    add_age(cells, age_in_seconds(instance));
    if (shows_isolation)
        WORDS_ADD(cells, isolation_of(instance));
    add_ports(cells, json_object_get(instance->reply, "ports"));
    WORDS_ADD(cells, folder, buffer_string(&command));
}

static void print_rows(const struct instances *instances)
{
    SCOPED(words_free) struct words cells = {0};
    bool has_guest = false;
    LIST_EACH (link, &instances->all)
        has_guest |= strcmp(isolation_of(INSTANCE_OF(link)), "namespace") != 0;
    WORDS_ADD(&cells, "NAME", "AGE");
    if (has_guest)
        WORDS_ADD(&cells, "ISOLATION");
    WORDS_ADD(&cells, "PORTS", "FOLDER", "COMMAND");
    size_t columns = cells.count;
    LIST_EACH (link, &instances->all)
        add_row(&cells, INSTANCE_OF(link), has_guest);
    print_table(&cells, columns);
}

static void print_json(const struct instance *instance)
{
    SCOPED_STRING folder = sandboxes_folder(instance);
    SCOPED(buffer_free) struct buffer line = {0};
    buffer_append(&line, SLICE("{\"version\":1"));
    json_put_text(&line, "name", slice_of(protocol_string(instance->greeting, "sandbox")));
    json_put_text(&line, "folder", slice_of(folder));
    json_put_text(&line, "isolation", slice_of(isolation_of(instance)));
    buffer_printf(&line, ",\"pid\":%" PRIu64 ",\"age_seconds\":%" PRIu64 ",\"command\":[",
                  protocol_number(instance->greeting, "pid"), age_in_seconds(instance));
    put_command(&line, instance, ',', encode_json_string);
    buffer_append(&line, SLICE("],\"ports\":["));
    const json_t *ports = json_object_get(instance->reply, "ports");
    for (size_t i = 0; i < json_array_size(ports); i++)
        buffer_printf(&line, "%s{\"host_port\":%" PRIu64 ",\"port\":%" PRIu64 "}", i ? "," : "",
                      protocol_number(json_array_get(ports, i), "host_port"),
                      protocol_number(json_array_get(ports, i), "port"));
    (void)printf("%s]}\n", buffer_string(&line));
}

int command_ps(int argc, char **argv)
{
    bool as_json = false;
    struct arguments arguments = {argc, argv, help, .usage_status = EXIT_USAGE};
    while (arguments_next(&arguments)) {
        if (!arguments_switch(&arguments, "--json", &as_json))
            arguments_reject(&arguments);
    }
    arguments_end(&arguments);

    struct error error;
    bool is_complete = false;
    SCOPED(instances_close) struct instances instances = {0};
    if (!instances_open(&instances, NULL, &error) ||
        !sandboxes_gather(&instances, &is_complete, &error))
        return command_finish(false, &error);
    if (as_json) {
        LIST_EACH (link, &instances.all)
            print_json(INSTANCE_OF(link));
    } else {
        print_rows(&instances);
    }
    return is_complete ? EXIT_FINE : EXIT_FAILED;
}
