#include "config/document.h"

#include <yaml.h>

#include "lib/base/table.h"

enum {
    DEPTH_LIMIT = 16
};

static const char alias_message[] =
    "YAML reads a leading * as an alias; put the value in quotes, as in \"*.example.com\"";

/* Text pasted from a web page has these, and they look like the spaces that YAML needs. */
static const struct slice no_break_space = SLICE_INIT("\u00a0");
static const char space_message[] = "there is a no-break space here; type a plain one";

/* A list or map that has not ended yet. */
struct frame {
    struct node *node;
    struct node *last;
    const struct node *key; /* read, and waiting for its value */
    struct table keys;
};

struct builder {
    const char *file;
    struct slice text;
    struct arena *arena;
    const struct node *root;
    struct frame frames[DEPTH_LIMIT];
    size_t depth;
};

static struct position position_of(const struct builder *builder, yaml_mark_t mark)
{
    return (struct position){builder->file, (unsigned)mark.line + 1, (unsigned)mark.column + 1};
}

/* libyaml places a fault in the encoding by its offset alone. */
static yaml_mark_t mark_at(struct slice text, size_t offset)
{
    yaml_mark_t mark = {0};
    for (size_t i = 0; i < size_min(offset, text.length); i++) {
        mark.line += text.data[i] == '\n';
        mark.column = text.data[i] == '\n' ? 0 : mark.column + 1;
    }
    return mark;
}

/* The text from the first character of a line that is neither a space nor a list's dash. */
static struct slice after_indentation(struct slice text, size_t line)
{
    for (size_t i = 0; i < line; i++)
        text = slice_drop(text, slice_find(text, '\n') + 1);
    while (text.length && (text.data[0] == ' ' || text.data[0] == '-'))
        text = slice_drop(text, 1);
    return text;
}

static bool explain_failure(const struct builder *builder, const yaml_parser_t *parser,
                            struct error *error)
{
    const char *problem = parser->problem ? parser->problem : "out of memory";
    if (parser->error == YAML_READER_ERROR)
        return error_at(error, position_of(builder, mark_at(builder->text, parser->problem_offset)),
                        "%s; save the file as plain UTF-8 text", problem);

    struct position position = position_of(builder, parser->problem_mark);
    if (parser->context && strstr(parser->context, "an alias"))
        return error_at(error, position_of(builder, parser->context_mark), "%s", alias_message);
    struct slice start = after_indentation(builder->text, parser->context_mark.line);
    if (parser->context && slice_starts_with(start, no_break_space))
        return error_at(error, position_of(builder, parser->context_mark), "%s", space_message);
    struct slice line = after_indentation(builder->text, parser->problem_mark.line);
    if (slice_starts_with(line, SLICE("```")))
        return error_at(error, position, "this is a Markdown fence; remove the ``` lines");
    if (slice_starts_with(line, SLICE("\t")))
        return error_at(error, position, "YAML does not allow a tab here; indent with spaces");
    if (parser->context)
        return error_at(error, position, "%s %s from line %zu; check indentation and quotes",
                        problem, parser->context, parser->context_mark.line + 1);
    return error_at(error, position, "%s; check indentation and quotes", problem);
}

static bool is_number(struct slice text)
{
    size_t digits = 0;
    while (digits < text.length && ascii_is_digit(text.data[digits]))
        digits++;
    return digits && digits == text.length;
}

static bool take_key(struct frame *frame, struct node *key, struct error *error)
{
    if (key->kind != NODE_TEXT)
        return error_at(error, key->position, "this key is not text; put it in quotes");
    /* Inside braces, YAML reads 5,000 as the value 5 and a key named 000. */
    if (key->text.length == 3 && is_number(key->text) && frame->last &&
        is_number(frame->last->text))
        return error_at(error, frame->last->position,
                        "a comma ends a value here; write the number without commas");
    const struct node *earlier = table_get(&frame->keys, key->text);
    if (earlier)
        return error_at(error, key->position,
                        "the key \"%.80s\" is repeated; merge it with line %u", key->text.data,
                        earlier->position.line);
    table_put(&frame->keys, key->text, key);
    frame->key = key;
    return true;
}

static bool attach(struct builder *builder, struct node *node, struct error *error)
{
    if (builder->depth == 0) {
        builder->root = node;
        return true;
    }
    struct frame *frame = &builder->frames[builder->depth - 1];
    if (frame->node->kind == NODE_MAP && !frame->key)
        return take_key(frame, node, error);
    node->key = frame->key;
    frame->key = NULL;
    *(frame->last ? &frame->last->next : &frame->node->first) = node;
    frame->last = node;
    frame->node->count++;
    return true;
}

static struct node *make_node(struct builder *builder, enum node_kind kind,
                              struct position position, const yaml_char_t *tag, struct error *error)
{
    if (tag) {
        (void)error_at(error, position, "YAML reads a leading ! as a tag; remove it");
        return NULL;
    }
    struct node *node = arena_array(builder->arena, 1, sizeof *node);
    node->kind = kind;
    node->position = position;
    return node;
}

static bool add_scalar(struct builder *builder, const yaml_event_t *event, struct position position,
                       struct error *error)
{
    struct slice text = slice_bytes(event->data.scalar.value, event->data.scalar.length);
    if (slice_has(text, '\0'))
        return error_at(error, position, "this value holds a NUL; remove it");
    bool is_plain = event->data.scalar.style == YAML_PLAIN_SCALAR_STYLE;
    if (is_plain && slice_search(text, no_break_space) < text.length)
        return error_at(error, position, "%s", space_message);
    bool is_null =
        is_plain && (!text.length || slice_is(text, "~") || slice_equal_fold(text, SLICE("null")));
    struct node *node = make_node(builder, is_null ? NODE_NULL : NODE_TEXT, position,
                                  event->data.scalar.tag, error);
    if (!node)
        return false;
    node->text = arena_copy(builder->arena, text);
    return attach(builder, node, error);
}

static bool open_frame(struct builder *builder, enum node_kind kind, struct position position,
                       const yaml_char_t *tag, struct error *error)
{
    if (builder->depth == DEPTH_LIMIT)
        return error_at(error, position, "this is nested over %d deep; check the brackets",
                        DEPTH_LIMIT);
    struct node *node = make_node(builder, kind, position, tag, error);
    if (!node || !attach(builder, node, error))
        return false;
    builder->frames[builder->depth++] = (struct frame){.node = node};
    return true;
}

static void close_frame(struct builder *builder)
{
    REQUIRE(builder->depth > 0);
    table_free(&builder->frames[--builder->depth].keys);
}

static bool take_event(struct builder *builder, const yaml_event_t *event, struct error *error)
{
    struct position position = position_of(builder, event->start_mark);
    switch (event->type) {
    case YAML_DOCUMENT_START_EVENT:
        return !builder->root ||
               error_at(error, position, "a second document starts here; remove the ---");
    case YAML_ALIAS_EVENT:
        return error_at(error, position, "%s", alias_message);
    case YAML_SCALAR_EVENT:
        return add_scalar(builder, event, position, error);
    case YAML_SEQUENCE_START_EVENT:
        return open_frame(builder, NODE_LIST, position, event->data.sequence_start.tag, error);
    case YAML_MAPPING_START_EVENT:
        return open_frame(builder, NODE_MAP, position, event->data.mapping_start.tag, error);
    case YAML_SEQUENCE_END_EVENT:
    case YAML_MAPPING_END_EVENT:
        close_frame(builder);
        return true;
    default:
        return true;
    }
}

static bool build(struct builder *builder, yaml_parser_t *parser, struct error *error)
{
    for (;;) {
        yaml_event_t event;
        if (!yaml_parser_parse(parser, &event))
            return explain_failure(builder, parser, error);
        bool taken = take_event(builder, &event, error);
        bool ended = event.type == YAML_STREAM_END_EVENT;
        yaml_event_delete(&event);
        if (!taken || ended)
            return taken;
    }
}

const struct node *document_parse(const char *file, struct slice text, struct arena *arena,
                                  struct error *error)
{
    text = text.data ? text : SLICE(""); /* libyaml takes no null */
    struct builder builder = {.file = file, .text = text, .arena = arena};
    yaml_parser_t parser;
    if (!yaml_parser_initialize(&parser))
        fatal("out of memory");
    yaml_parser_set_input_string(&parser, (const unsigned char *)text.data, text.length);
    bool built = build(&builder, &parser, error);
    yaml_parser_delete(&parser);
    while (builder.depth)
        close_frame(&builder);

    if (built && !builder.root)
        return make_node(&builder, NODE_NULL, (struct position){file, 1, 1}, NULL, error);
    return built ? builder.root : NULL;
}

void error_format_position(struct error *error, struct position position)
{
    if (position.line)
        error_format_context(error, "%s:%u:%u", position.file, position.line, position.column);
    else
        error_format_context(error, "%s", position.file);
}
