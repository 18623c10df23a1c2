#include "broker/scrub/scanner.h"

#include <sodium.h>

#include "broker/scrub/alphabet.h"
#include "lib/base/encoding.h"
#include "lib/base/memory.h"
#include "tests/unit/support/unit.h"

#define KEY "sk-Test/0123456789+abcdefXYZ"

struct rig {
    struct scrubber *scrubber;
    struct scanner scanner;
    struct scrub_hits hits;
    struct buffer output;
};

static void collect(void *output, struct slice text)
{
    buffer_append(output, text);
}

/* `second` may be empty. */
static void rig_start(struct rig *rig, struct slice first, struct slice second)
{
    struct error error;
    struct scrub_value values[] = {{first, 0}, {second, 5}};
    *rig = (struct rig){.scrubber = scrubber_new(values, second.length ? 2 : 1, &error)};
    assert_non_null(rig->scrubber);
    rig->scanner = (struct scanner){
        .scrubber = rig->scrubber, .hits = &rig->hits, .emit = collect, .context = &rig->output};
}

static void rig_stop(struct rig *rig)
{
    scanner_free(&rig->scanner);
    scrubber_free(rig->scrubber);
    buffer_free(&rig->output);
}

/* As one message: `first` bytes, and then `step` at a time. */
static struct slice scrub(struct rig *rig, struct slice text, size_t first, size_t step)
{
    buffer_clear(&rig->output);
    rig->hits = (struct scrub_hits){0};
    for (size_t size = first; text.length; text = slice_drop(text, size), size = step)
        scanner_write(&rig->scanner, slice_take(text, size));
    scanner_flush(&rig->scanner, (struct slice){0});
    return buffer_slice(&rig->output);
}

static void put_repeated(struct buffer *buffer, char byte, size_t count)
{
    while (count--)
        buffer_put_u8(buffer, (uint8_t)byte);
}

/* The same numbers on every run. */
static size_t draw(size_t bound)
{
    static uint64_t state = 1;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (size_t)(state >> 33) % bound;
}

/* In `marked`, angle brackets enclose what must be overwritten. */
static void expect_at_every_split(struct rig *rig, const char *marked, uint64_t hits)
{
    struct buffer text = {0};
    struct buffer expected = {0};
    for (bool inside = false; *marked; marked++) {
        if (*marked == '<' || *marked == '>') {
            inside = *marked == '<';
            continue;
        }
        put_repeated(&text, *marked, 1);
        put_repeated(&expected, (char)(inside ? '*' : *marked), 1);
    }
    for (size_t split = 0; split <= buffer_length(&text); split++) {
        const char *wanted = buffer_string(&expected);
        assert_slice(scrub(rig, buffer_slice(&text), split, split ? SIZE_MAX : 1), wanted);
        assert_int_equal(rig->hits.count, hits);
    }
    buffer_free(&text);
    buffer_free(&expected);
}

static void a_captured_guess_at_a_secret_shows_nothing(UNUSED void **state)
{
#define RUN "0123456789012345678901234567890123456789012345678901234567890123456789"
#define LONG_RUN RUN RUN RUN RUN RUN RUN RUN RUN RUN RUN RUN RUN
    static const struct {
        const char *captured;
        const char *marked;
        uint64_t hits;
    } cases[] = {
        {"Bearer_sk-T", "Bearer_<" KEY ">, <Bearer_sk-T>.", 2},
        {"defXYZ_and_more", "<" KEY ">_and_more", 1},
        /* In an unbroken run, a piece can end anywhere in the guess or in the secret. */
        {"Bearer_sk-T", LONG_RUN "Bearer_<" KEY ">" LONG_RUN, 1},
        {"defXYZ_and_more", LONG_RUN "<" KEY ">_and_more" LONG_RUN, 1},
        {"a-real-token", LONG_RUN "<a-real-token" KEY "a-real-token>" LONG_RUN, 3},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct rig rig;
        struct error error;
        rig_start(&rig, SLICE(KEY), (struct slice){0});
        struct scrubber *captured =
            scrubber_new(&(struct scrub_value){slice_of(cases[i].captured), 1}, 1, &error);
        struct later_values later = {.captured = captured};
        rig.scanner.later = &later;
        expect_at_every_split(&rig, cases[i].marked, cases[i].hits);

        SCOPED(buffer_free) struct buffer masked = {0};
        scanner_mask(&rig.scanner, SLICE("Bearer_" KEY "_and_more"), &masked);
        assert_slice(buffer_slice(&masked), "Bearer_****************************_and_more");
        rig_stop(&rig);
        scrubber_free(captured);
    }
}

static void each_form_is_overwritten_at_every_split(UNUSED void **state)
{
    static const struct {
        const char *secret;
        const char *marked;
        uint64_t hits;
    } cases[] = {
        {KEY, "<" KEY ">", 1},
        {KEY, "Bearer <" KEY ">, x<" KEY KEY ">y\n", 3},
        {KEY, "a%20b<" KEY ">\\n", 1},
        {KEY, "%<" KEY "> \\<" KEY ">", 2},
        {KEY, "sk-Test/0123456789+abcdefXYz Sk-Test/0123456789+abcdefXYZ", 0},
        {KEY, "?k=<sk-Test%2F0123456789%2babcdefXY%5A>&", 1},
        {KEY, "\"<\\u0073k-Test\\/0123456789\\u002Babcdef%58Y\\u005a>\"", 1},
        {KEY, "%4 %zz \\u12 \\ud800\\u00 \\", 0},
        {"pass word\twith \"gaps\\", "<pass+word%09with%20%22gaps%5C>", 1},
        {"pass word\twith \"gaps\\", "\"<pass word\\twith \\\"gaps\\\\>\"", 1},
        {"holds%41/an-escape", "<holds%41\\/an-escape> <holds%2541%2Fan-escape>", 2},
        {"holds\\n/an-escape", "<holds\\n%2Fan-escape> <holds\\\\n/an-escape>", 2},
        {"cl\xc3\xa9-\xe2\x82\xac\xf0\x9f\x94\x91", "<cl\\u00e9-\\u20AC\\ud83d\\udd11>", 1},
        {"secret-cl\xc3\xa9", "<secret-cl\\u00c3\\u00a9> <secret-cl%C3%A9>", 2},
        /* Half an escape swallows the first characters, or the backslash of the first escape. */
        {"beef" KEY, "%4<beefsk-Test%2F0123456789%2BabcdefXYZ>", 1},
        {"beef" KEY, "%<beefsk-Test%2F0123456789%2BabcdefXYZ>", 1},
        {"beef" KEY, "\\<beefsk-Test\\/0123456789+abcdefXYZ>", 1},
        {"beef" KEY, "\\u<beefsk-Test\\/0123456789+abcdefXYZ>", 1},
        {"beef" KEY, "\\<\\u0062eefsk-Test\\/0123456789+abcdefXYZ>", 1},
        {"beef" KEY, "%4aeefsk-Test%2F0123456789%2BabcdefXYZ", 0},
        {KEY, "<736b2d546573742f303132333435363738392b61626364656658595a>\n", 1},
        {KEY, "0x<736B2D546573742F30313233343536>\n<3738392B61626364656658595A>", 1},
        {KEY, "a <sk-Test/01>\n<23456789+a>\r\n\t <bcdefXYZ>\nb", 1},
        {KEY, "\"<sk-Test\\/01>\\n<23456789%2Ba>\\r\\n  <bcdef>%0A<XYZ>\\n\"", 1},
        {KEY, "a\n<" KEY ">\nb\n<s>\n<k-Test/0123456789+abcdefXY>\n<Z>\n", 2},
        {KEY, "sk-Test/01\n23456789+abcdefXY\nz sk-Test/01\n\n23456789+abcdefXYZ", 0},
        {"abababab", "x<abababababab>x", 3},
        {"!", "<!> <%21> <\\u0021> 0", 5}, /* 21 is also its hex */
        /* "user:" and the secret as base64, and then as base64url and in a query */
        {"hunter2?\?\?>>>!", "Basic dXNlcj<podW50ZXIyPz8/Pj4+IQ>==", 1},
        {"hunter2?\?\?>>>!", "dXNlcj<podW50ZXIyPz8_Pj4-IQ>", 1},
        {"hunter2?\?\?>>>!", "dXNlcj<podW50ZXIyPz8%2FPj4%2BIQ>%3D%3D", 1},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct rig rig;
        rig_start(&rig, slice_of(cases[i].secret), (struct slice){0});
        expect_at_every_split(&rig, cases[i].marked, cases[i].hits);
        rig_stop(&rig);
    }
}

static void overlapping_secrets_are_both_overwritten_and_named(UNUSED void **state)
{
    struct rig rig;
    rig_start(&rig, SLICE(KEY), SLICE("XYZ-short"));
    expect_at_every_split(&rig, "a <" KEY "-short> b", 2);
    assert_int_equal(rig.hits.secrets, 1 | 1 << 5);
    expect_at_every_split(&rig, "a <XYZ-short> b", 1);
    assert_int_equal(rig.hits.secrets, 1 << 5);
    rig_stop(&rig);
}

static void base64_keeps_no_bit_of_a_secret_at_any_alignment(UNUSED void **state)
{
    for (size_t i = 0; i < 27; i++) {
        size_t before = 3 + i % 3;
        struct slice secret = slice_drop(SLICE(KEY), i / 3 % 3);
        struct buffer plain = {0};
        struct buffer text = {0};
        put_repeated(&plain, 'u', before);
        buffer_append(&plain, secret);
        put_repeated(&plain, 'v', i / 9);
        encode_base64(&text, buffer_slice(&plain));

        struct rig rig;
        rig_start(&rig, secret, (struct slice){0});
        struct slice output = scrub(&rig, buffer_slice(&text), 1, 1);
        assert_int_equal(output.length, buffer_length(&text));
        for (size_t j = 0; j < output.length; j++) {
            bool has_bits = 6 * j + 6 > 8 * before && 6 * j < 8 * (before + secret.length);
            assert_int_equal(output.data[j], has_bits ? '*' : text.data[j]);
        }
        rig_stop(&rig);
        buffer_free(&plain);
        buffer_free(&text);
    }
}

/* Bytes `first` to `end` of `sent` depend on the secret. */
static void expect_base64_overwritten(struct slice secret, struct slice sent, size_t first,
                                      size_t end)
{
    struct rig rig;
    rig_start(&rig, secret, (struct slice){0});
    for (size_t before = 0; before < 3; before++) {
        struct buffer plain = {0};
        struct buffer text = {0};
        put_repeated(&plain, 'u', before);
        buffer_append(&plain, sent);
        put_repeated(&plain, 'v', 3);
        encode_base64(&text, buffer_slice(&plain));
        struct slice output = scrub(&rig, buffer_slice(&text), 1, 1);
        assert_int_equal(output.length, buffer_length(&text));
        for (size_t i = 0; i < output.length; i++) {
            bool has_bits = 6 * i + 6 > 8 * (before + first) && 6 * i < 8 * (before + end);
            assert_int_equal(output.data[i], has_bits ? '*' : text.data[i]);
        }
        assert_int_equal(rig.hits.count, 1);
        buffer_free(&plain);
        buffer_free(&text);
    }
    rig_stop(&rig);
}

static void base64_of_an_escaped_secret_is_overwritten(UNUSED void **state)
{
    expect_base64_overwritten(SLICE(KEY), SLICE("?k=sk-Test%2F0123456789%2BabcdefXYZ"), 3, 35);
    expect_base64_overwritten(SLICE("a \"quoted\" key"), SLICE("\"a \\\"quoted\\\" key\""), 1, 17);
}

static void base64_of_basic_credentials_keeps_no_bit_of_a_secret(UNUSED void **state)
{
    for (size_t i = 0; i < 9; i++) {
        size_t before = 3 + i % 3;
        struct slice secret = slice_drop(SLICE(KEY), i / 3);
        struct buffer pair = {0};
        struct buffer basic = {0};
        put_repeated(&pair, 'u', before);
        buffer_append(&pair, secret);
        encode_base64(&basic, buffer_slice(&pair));
        expect_base64_overwritten(secret, buffer_slice(&basic), 8 * before / 6,
                                  (8 * buffer_length(&pair) + 5) / 6);
        buffer_free(&pair);
        buffer_free(&basic);
    }
}

/* `style` is raw, percent, JSON, or a mix. */
static void put_escaped(struct buffer *text, struct slice value, size_t style)
{
    for (size_t i = 0; i < value.length; i++) {
        size_t choice = style < 3 ? style : draw(3);
        if (choice == 0)
            put_repeated(text, value.data[i], 1);
        else
            buffer_printf(text, choice == 1 ? "%%%02x" : "\\u%04X", (unsigned)value.data[i]);
    }
}

static void expect_found_in_a_long_run(struct rig *rig, struct slice secret, size_t style)
{
    struct buffer text = {0};
    struct buffer expected = {0};
    for (int echo = 0; echo < 3; echo++) {
        size_t gap = draw(20 * secret.length + 100);
        put_repeated(&text, '.', gap);
        put_repeated(&expected, '.', gap);
        put_escaped(&text, secret, style);
        put_repeated(&expected, '*', buffer_length(&text) - buffer_length(&expected));
    }
    size_t step = draw(2) ? 1 + draw(9) : 1 + draw(buffer_length(&text));
    assert_true(slice_equal(scrub(rig, buffer_slice(&text), step, step), buffer_slice(&expected)));
    assert_int_equal(rig->hits.count, 3);
    buffer_free(&text);
    buffer_free(&expected);
}

static void a_secret_of_any_length_is_found_within_an_unbroken_run(UNUSED void **state)
{
    static const size_t lengths[] = {6, 7, 8, 15, 16, 17, 21, 27, 31, 63, 64, 65, 200, 16384};
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        struct buffer secret = {0};
        while (buffer_length(&secret) < lengths[i])
            put_repeated(&secret, (char)('g' + draw(20)), 1);
        struct rig rig;
        rig_start(&rig, buffer_slice(&secret), (struct slice){0});
        for (size_t round = 0; round < (lengths[i] < 1000 ? 100 : 4); round++)
            expect_found_in_a_long_run(&rig, buffer_slice(&secret), round % 4);
        rig_stop(&rig);
        buffer_free(&secret);
    }
}

static void a_secret_is_found_within_endless_wrapped_lines(UNUSED void **state)
{
    static const char *const wraps[] = {"\n", "\r\n", "\n  ", "\\n"};
    struct rig rig;
    rig_start(&rig, SLICE(KEY), (struct slice){0});
    for (size_t round = 0; round < 400; round++) {
        struct buffer text = {0};
        struct buffer expected = {0};
        size_t start = draw(1000);
        size_t width = 1 + draw(40);
        for (size_t i = 0; i < 2000; i++) {
            struct slice key = slice_take(slice_drop(SLICE(KEY), i - start), 1);
            struct slice wrap = slice_of(i % width ? "" : wraps[round % COUNT_OF(wraps)]);
            buffer_append(&text, key.length ? key : SLICE("x"));
            buffer_append(&expected, key.length ? SLICE("*") : SLICE("x"));
            buffer_append(&text, wrap);
            buffer_append(&expected, wrap);
        }
        size_t step = 1 + draw(draw(2) ? 9 : 2000);
        assert_slice(scrub(&rig, buffer_slice(&text), step, step), buffer_string(&expected));
        assert_int_equal(rig.hits.count, 1);
        buffer_free(&text);
        buffer_free(&expected);
    }
    rig_stop(&rig);
}

static void lines_are_not_released_in_the_middle_of_a_word(UNUSED void **state)
{
    struct rig rig;
    rig_start(&rig, SLICE(KEY), (struct slice){0});
    scanner_write(&rig.scanner, SLICE("is sk-Test/012\n345"));
    scanner_release_lines(&rig.scanner);
    assert_slice(buffer_slice(&rig.output), "is ");
    rig_stop(&rig);
}

static void a_long_run_is_never_cut_inside_an_escaped_backslash(UNUSED void **state)
{
    struct rig rig;
    rig_start(&rig, SLICE("token/0123456789"), (struct slice){0});
    struct buffer text = {0};
    put_repeated(&text, '\\', 400);
    buffer_append(&text, SLICE("token\\/0123456789"));
    for (size_t split = 0; split < buffer_length(&text); split++)
        assert_slice(slice_drop(scrub(&rig, buffer_slice(&text), split, SIZE_MAX), 400),
                     "*****************");
    buffer_free(&text);
    rig_stop(&rig);
}

static void what_is_held_back_does_not_tell_a_right_guess_from_a_wrong_one(UNUSED void **state)
{
    static const char *const cases[][3] = {
        {KEY, "say sk-Test/01234", "say "},
        {KEY, "say no-Such/prefix", "say "},
        {KEY, "{\"a\":\"sk-Test\"}", "{\"a\":\"sk-Test\"}"},
        {KEY, "data: sk-Test\n", "data: "},
        {KEY, "data: no-Such\n", "data: "},
        {KEY, "data: sk-Test\n\n", "data: sk-Test\n\n"},
        {KEY, "{\"a\":1}\n", "{\"a\":1}\n"},
        {"odd!secret", "say {\"a\"}", "say "},
        {"with a space", "one\n\ntwo three", "one\n\n"},
        {"with a space", "with a\r", ""},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct rig rig;
        rig_start(&rig, slice_of(cases[i][0]), (struct slice){0});
        scanner_write(&rig.scanner, slice_of(cases[i][1]));
        assert_slice(buffer_slice(&rig.output), cases[i][2]);
        rig_stop(&rig);
    }
}

static void an_endless_run_takes_constant_memory(UNUSED void **state)
{
    struct rig rig;
    rig_start(&rig, SLICE(KEY), (struct slice){0});
    for (int i = 0; i < 50000; i++) {
        scanner_write(&rig.scanner, SLICE("0123456789"));
        assert_in_range(buffer_length(&rig.scanner.held), 10, 14 * sizeof KEY);
        assert_in_range(rig.scanner.held.capacity, 10, 4096);
    }
    rig_stop(&rig);
}

static void clean_text_is_not_copied(UNUSED void **state)
{
    struct rig rig;
    struct buffer masked = {0};
    rig_start(&rig, SLICE(KEY), (struct slice){0});
    struct slice text = SLICE("a run that-is-long-enough-to-be-searched-for-the-key");
    assert_int_equal(scrubber_mask(rig.scrubber, text, text.length, &masked, &rig.hits), 0);
    scanner_flush(&rig.scanner, text);
    assert_null(masked.data);
    assert_null(rig.scanner.held.data);
    rig_stop(&rig);
}

static void each_byte_is_in_the_documented_alphabets(UNUSED void **state)
{
    for (int number = 0; number < 256; number++) {
        char byte = (char)number;
        struct slice text = {&byte, 1};
        bool is_token =
            ascii_is_letter(byte) || ascii_is_digit(byte) || slice_has(SLICE("-./+=_~%\\"), byte);
        bool is_visible = number > ' ' && number != 0x7f;
        assert_int_equal(alphabet_leading(ALPHABET_TOKEN, text), is_token);
        assert_int_equal(alphabet_trailing(ALPHABET_VISIBLE, text), is_visible);
        assert_int_equal(alphabet_leading(ALPHABET_LINE, text),
                         is_visible || byte == ' ' || byte == '\t');
        assert_int_equal(alphabet_leading(ALPHABET_ASCII, text), is_visible && number < 0x80);

        /* Whole blocks are classified by other code where the processor has AVX2. */
        for (enum alphabet alphabet = 0; alphabet < ALPHABET_COUNT; alphabet++) {
            char block[64] = {0};
            block[number % 64] = byte;
            struct slice rest = {block, sizeof block};
            struct slice run;
            assert_int_equal(alphabet_next_run(alphabet, 1, &rest, &run),
                             alphabet_leading(alphabet, text));
        }
    }
}

static void runs_are_those_that_a_plain_loop_finds(UNUSED void **state)
{
    for (int round = 0; round < 3000; round++) {
        char bytes[400];
        size_t minimum = 1 + draw(90);
        for (size_t i = 0; i < sizeof bytes; i++)
            bytes[i] = draw(minimum + 1) ? 'a' : ' ';
        struct slice rest = {bytes, draw(sizeof bytes)};
        struct slice run;
        for (struct slice words = rest, word; slice_next(&words, ' ', &word);) {
            if (word.length < minimum)
                continue;
            assert_true(alphabet_next_run(ALPHABET_TOKEN, minimum, &rest, &run));
            assert_ptr_equal(run.data, word.data);
            assert_int_equal(run.length, word.length);
        }
        assert_false(alphabet_next_run(ALPHABET_TOKEN, minimum, &rest, &run));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_form_is_overwritten_at_every_split),
        cmocka_unit_test(a_captured_guess_at_a_secret_shows_nothing),
        cmocka_unit_test(overlapping_secrets_are_both_overwritten_and_named),
        cmocka_unit_test(base64_keeps_no_bit_of_a_secret_at_any_alignment),
        cmocka_unit_test(base64_of_an_escaped_secret_is_overwritten),
        cmocka_unit_test(base64_of_basic_credentials_keeps_no_bit_of_a_secret),
        cmocka_unit_test(a_secret_of_any_length_is_found_within_an_unbroken_run),
        cmocka_unit_test(a_secret_is_found_within_endless_wrapped_lines),
        cmocka_unit_test(lines_are_not_released_in_the_middle_of_a_word),
        cmocka_unit_test(a_long_run_is_never_cut_inside_an_escaped_backslash),
        cmocka_unit_test(what_is_held_back_does_not_tell_a_right_guess_from_a_wrong_one),
        cmocka_unit_test(an_endless_run_takes_constant_memory),
        cmocka_unit_test(clean_text_is_not_copied),
        cmocka_unit_test(each_byte_is_in_the_documented_alphabets),
        cmocka_unit_test(runs_are_those_that_a_plain_loop_finds),
    };
    REQUIRE(sodium_init() >= 0);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
