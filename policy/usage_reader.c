#include "policy/usage_reader.h"

#include "lib/base/memory.h"

/* Of one count. No call comes near it, and sums of such counts do not overflow. */
#define COUNT_LIMIT (UINT64_C(1) << 40)

enum state {
    AT_START,
    IN_JSON,
    IN_FIELD_NAME, /* these three are in a line of an event */
    IN_DATA,
    IN_OTHER_FIELD,
};

/* What a value means. */
enum place {
    NOWHERE,
    /* Counts. Anthropic's three add up to the input. A prompt includes its cached part. */
    INPUT,
    CACHE_WRITE,
    CACHE_READ,
    PROMPT,
    TOOL_PROMPT,
    CACHED,
    OUTPUT,
    THOUGHTS,
    TOTAL,
    /* Gemini lets a request pick the members of the reply, so this one may be only a part. */
    CANDIDATES,
    /* Objects, and from ROOTS on arrays. */
    ROOT,
    WRAPPED,
    USAGE,
    DETAILS,
    ROOTS,
    ITERATIONS,
    /* Strings. */
    TYPE,
    STATUS,
    ID,
};

_Static_assert(CANDIDATES + 1 == USAGE_SLOTS, "each count has its slot");

static const struct member {
    enum place object;
    struct slice name;
    enum place value;
} members[] = {
    {ROOT, SLICE_INIT("type"), TYPE},
    {ROOT, SLICE_INIT("status"), STATUS},
    {ROOT, SLICE_INIT("usage"), USAGE},
    {ROOT, SLICE_INIT("usageMetadata"), USAGE},
    {ROOT, SLICE_INIT("message"), WRAPPED},     /* Anthropic's message_start */
    {ROOT, SLICE_INIT("response"), WRAPPED},    /* OpenAI's events, and Gemini's v1internal */
    {ROOT, SLICE_INIT("interaction"), WRAPPED}, /* the events of Gemini's interactions */
    {WRAPPED, SLICE_INIT("id"), ID},
    {WRAPPED, SLICE_INIT("status"), STATUS},
    {WRAPPED, SLICE_INIT("usage"), USAGE},
    {WRAPPED, SLICE_INIT("usageMetadata"), USAGE},
    /* Anthropic, and OpenAI's responses. */
    {USAGE, SLICE_INIT("input_tokens"), INPUT},
    {USAGE, SLICE_INIT("cache_creation_input_tokens"), CACHE_WRITE},
    {USAGE, SLICE_INIT("cache_read_input_tokens"), CACHE_READ},
    {USAGE, SLICE_INIT("output_tokens"), OUTPUT},
    {USAGE, SLICE_INIT("total_tokens"), TOTAL},
    {USAGE, SLICE_INIT("iterations"), ITERATIONS},
    {USAGE, SLICE_INIT("input_tokens_details"), DETAILS},
    {DETAILS, SLICE_INIT("cached_tokens"), CACHED},
    /* OpenAI's chat, embeddings and realtime. */
    {USAGE, SLICE_INIT("prompt_tokens"), PROMPT},
    {USAGE, SLICE_INIT("completion_tokens"), OUTPUT},
    {USAGE, SLICE_INIT("prompt_tokens_details"), DETAILS},
    {USAGE, SLICE_INIT("input_token_details"), DETAILS},
    /* Gemini, and its interactions. */
    {USAGE, SLICE_INIT("promptTokenCount"), PROMPT},
    {USAGE, SLICE_INIT("toolUsePromptTokenCount"), TOOL_PROMPT},
    {USAGE, SLICE_INIT("cachedContentTokenCount"), CACHED},
    {USAGE, SLICE_INIT("candidatesTokenCount"), CANDIDATES},
    {USAGE, SLICE_INIT("thoughtsTokenCount"), THOUGHTS},
    {USAGE, SLICE_INIT("totalTokenCount"), TOTAL},
    {USAGE, SLICE_INIT("total_input_tokens"), PROMPT},
    {USAGE, SLICE_INIT("total_tool_use_tokens"), TOOL_PROMPT},
    {USAGE, SLICE_INIT("total_cached_tokens"), CACHED},
};

static struct slice word_of(const struct usage_text *text)
{
    return slice_bytes(text->word, text->word_length);
}

static enum place innermost(const struct usage_text *text)
{
    return text->depth ? text->places[text->depth - 1] : NOWHERE;
}

static enum place find_member(const struct usage_text *text)
{
    for (size_t i = 0; i < COUNT_OF(members); i++) {
        if (members[i].object == innermost(text) && slice_equal(members[i].name, word_of(text)))
            return members[i].value;
    }
    return NOWHERE;
}

/* A stream repeats its counts as they grow, and may give 0 for those that it has given before. */
static void take_count(struct usage_reader *reader, enum place kind)
{
    struct usage_text *text = &reader->text;
    uint64_t count = 0;
    if (!slice_to_number(word_of(text), COUNT_LIMIT, &count))
        return;
    text->has_output |= kind == OUTPUT || kind == TOTAL;
    uint64_t *sum = &reader->iterations[kind];
    if (memchr(text->places, ITERATIONS, text->depth))
        *sum = size_min(*sum + count, COUNT_LIMIT);
    else if (count)
        reader->counts[kind] = count;
}

static void end_value(struct usage_reader *reader)
{
    struct usage_text *text = &reader->text;
    struct slice word = word_of(text);
    if (text->next >= INPUT && text->next <= CANDIDATES) {
        take_count(reader, text->next);
    } else if (text->next == ID) {
        slice_to_string(word, reader->id.text, sizeof reader->id.text);
    } else if (text->next == STATUS) {
        text->is_provisional |= slice_is(word, "queued") || slice_is(word, "in_progress");
    } else if (text->next == TYPE) {
        reader->is_error = slice_is(word, "error");
        text->is_provisional |= slice_is(word, "message_start");
        text->is_last = slice_is(word, "message_stop") || slice_is(word, "response.completed") ||
                        slice_is(word, "response.incomplete") || slice_is(word, "response.failed");
    } else if (innermost(text) == ROOTS) {
        text->is_last = slice_is(word, "DONE"); /* a chat stream ends with [DONE] */
    }
    text->next = NOWHERE;
}

static void open_value(struct usage_reader *reader, bool is_array)
{
    struct usage_text *text = &reader->text;
    enum place place = text->next;
    if (!text->depth)
        place = is_array ? ROOTS : ROOT;
    else if (innermost(text) >= ROOTS)
        place = innermost(text) == ROOTS ? ROOT : USAGE;
    text->next = NOWHERE;

    bool fits = is_array ? place == ROOTS || place == ITERATIONS : place >= ROOT && place < ROOTS;
    if (text->other_depth || !fits || text->depth == USAGE_DEPTH) {
        text->other_depth++;
        return;
    }
    text->places[text->depth++] = (uint8_t)place;
    if (place == ITERATIONS)
        memset(reader->iterations, 0, sizeof reader->iterations);
}

/* True if that ends the call. */
static bool close_value(struct usage_reader *reader)
{
    struct usage_text *text = &reader->text;
    if (text->other_depth) {
        text->other_depth--;
        return false;
    }
    end_value(reader);
    if (!text->depth || --text->depth)
        return false;
    reader->has_usage |= text->has_output && !text->is_provisional;
    bool is_last = text->is_last || reader->state == IN_JSON;
    *text = (struct usage_text){0};
    return is_last && reader->has_usage;
}

/* A word that is cut short, or has a backslash, equals no name above. */
static void keep(struct usage_text *text, char c)
{
    if (text->word_length < sizeof text->word)
        text->word[text->word_length++] = c;
}

static bool read_json(struct usage_reader *reader, char c)
{
    struct usage_text *text = &reader->text;
    if (text->is_in_string) {
        text->is_in_string = c != '"' || text->is_escaped;
        text->is_escaped = c == '\\' && !text->is_escaped;
        if (text->is_in_string)
            keep(text, c);
        return false;
    }
    bool is_over = false;
    switch (c) {
    case '"':
        text->is_in_string = true;
        break;
    case ':':
        text->next = (uint8_t)(text->other_depth ? NOWHERE : find_member(text));
        break;
    case ',':
        if (!text->other_depth)
            end_value(reader);
        break;
    case '{':
    case '[':
        open_value(reader, c == '[');
        break;
    case '}':
    case ']':
        is_over = close_value(reader);
        break;
    default:
        if (c > ' ')
            keep(text, c);
        return false;
    }
    text->word_length = 0;
    return is_over;
}

/* HTML Living Standard, section 9.2.6. An event may be of any size, so none is gathered. */
static bool read_event(struct usage_reader *reader, char c)
{
    const struct slice prefix = SLICE("data:");
    bool completes_line_end = c == '\n' && reader->is_after_return;
    reader->is_after_return = c == '\r';
    if (c == '\r' || c == '\n') {
        if (reader->state == IN_FIELD_NAME && !reader->column && !completes_line_end)
            reader->text = (struct usage_text){0};
        reader->state = IN_FIELD_NAME;
        reader->column = 0;
    } else if (reader->state == IN_DATA) {
        return read_json(reader, c);
    } else if (reader->state != IN_FIELD_NAME || c != prefix.data[reader->column++]) {
        reader->state = IN_OTHER_FIELD;
    } else if (reader->column == prefix.length) {
        reader->state = IN_DATA;
    }
    return false;
}

bool usage_read(struct usage_reader *reader, struct slice input)
{
    for (size_t i = 0; i < input.length; i++) {
        char c = input.data[i];
        if (reader->state == AT_START) {
            if ((uint8_t)c <= ' ')
                continue;
            reader->state = c == '{' || c == '[' ? IN_JSON : IN_FIELD_NAME;
        }
        if (reader->state == IN_JSON ? read_json(reader, c) : read_event(reader, c))
            return true;
    }
    return false;
}

/* A gateway may give one count in two vendors' spellings, and a total may hold unlisted thoughts.
 */
static struct token_usage add_up(const uint64_t *of)
{
    uint64_t input =
        size_max(of[INPUT] + of[CACHE_WRITE] + of[CACHE_READ], of[PROMPT] + of[TOOL_PROMPT]);
    uint64_t output = size_max(of[OUTPUT], of[CANDIDATES] + of[THOUGHTS]);
    /* A total by itself is that of text to embed or to cache. */
    if (!input && !output)
        input = of[TOTAL];
    return (struct token_usage){input, size_max(input + output, of[TOTAL]) - input,
                                size_min(size_max(of[CACHE_READ], of[CACHED]), input)};
}

/* Anthropic's own counts leave out some of the iterations, such as a compaction. */
struct token_usage usage_tokens(const struct usage_reader *reader)
{
    struct token_usage stated = add_up(reader->counts);
    struct token_usage iterated = add_up(reader->iterations);
    return token_usage_total(iterated) > token_usage_total(stated) ? iterated : stated;
}
