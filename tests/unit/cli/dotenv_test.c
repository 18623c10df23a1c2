#include "cli/secret/dotenv.h"

#include "lib/base/buffer.h"
#include "tests/unit/support/unit.h"

static void values_are_read_as_people_write_them(UNUSED void **state)
{
    static const struct {
        const char *text;
        const char *entries;
    } cases[] = {
        {"", ""},
        {"# only a comment\n\n \t\n", ""},
        {"A=1\nB=2", "1:A<1>2:B<2>"},
        {"A=1\r\n\r\nB=2\rC=3\r\n", "1:A<1>3:B<2>4:C<3>"},
        {"\ufeffA=1\n\ufeff# joined\nB=2", "1:A<1>3:B<2>"},
        {"  export\tA = one two \t", "1:A<one two>"},
        {"export=1\nexported=2", "1:export<1>2:exported<2>"},
        {"A=\nB= # none\nC=''", "1:A<>2:B<>3:C<>"},
        {"A=x#y # comment\nB=#y", "1:A<x#y>2:B<#y>"},
        {"A=YQ==\nB={\"a\": 1}", "1:A<YQ==>2:B<{\"a\": 1}>"},
        {"A=5$\nB=\"$5\"", "1:A<5$>2:B<$5>"},
        {"A=' $B `c` \\n \" # ' # it's", "1:A< $B `c` \\n \" # >"},
        {"A=\"\\n\\r\\t\\\\\\\"\\$B\\`\\d'\"", "1:A<\n\r\t\\\"$B`\\d'>"},
        {"A=\"one\r\n# two\r\n\"\r\nB='x\ny'", "1:A<one\n# two\n>4:B<x\ny>"},
        {"A=1\nA=2", "1:A<1>2:A<2>"},
        {"export A=one;\nexport B='two' ; # c\nC=\"3\";", "1:A<one>2:B<two>3:C<3>"},
        {"export A=one; export B=two;\r\nC=a=1;b=2;", "1:A<one>1:B<two>2:C<a=1;b=2;>"},
        /* A doubt stays with its entry. */
        {"A=one;\nB=1; export B\nexport C=1;D=2\nE=5", "1:A<?>2:B<?>3:C<?>4:E<5>"},
        {"A=${B}\nB=x$C\nC=\"$(d \"e\")\"\nD=`e`\nE=5", "1:A<?>2:B<?>3:C<?>4:D<?>5:E<5>"},
        {"A=C:\\bin\nexport B=1 && c\nC=1&2", "1:A<?>2:B<?>3:C<1&2>"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct dotenv dotenv;
        struct error error;
        struct buffer found = {0};
        if (!dotenv_parse(slice_of(cases[i].text), &dotenv, &error))
            fail_msg("%s: %s", cases[i].text, error.message);
        for (size_t j = 0; j < dotenv.count; j++) {
            const struct dotenv_entry *entry = &dotenv.entries[j];
            struct slice value = entry->doubt ? SLICE("?") : entry->value;
            buffer_printf(&found, "%zu:%.*s<%.*s>", entry->line, SLICE_PRINT(entry->name),
                          SLICE_PRINT(value));
        }
        assert_slice(buffer_slice(&found), cases[i].entries);
        buffer_free(&found);
        dotenv_free(&dotenv);
    }
}

static void what_is_unclear_is_an_error_that_names_only_the_line(UNUSED void **state)
{
    static const struct {
        struct slice text;
        const char *start;
    } cases[] = {
        {SLICE_INIT("A=1\ncanary"), "line 2: expected NAME=VALUE"},
        {SLICE_INIT("A: canary"), "line 1: expected NAME=VALUE"},
        {SLICE_INIT("export"), "line 1: expected NAME=VALUE"},
        {SLICE_INIT("canary-x=1"), "line 1: a name has"},
        {SLICE_INIT("=canary"), "line 1: a name has"},
        {SLICE_INIT("\nA='canary\nB=2\n"), "line 2: the quote is never closed"},
        {SLICE_INIT("A=\"canary\\\""), "line 1: the quote is never closed"},
        {SLICE_INIT("A='x'canary"), "line 1: text follows"},
        {SLICE_INIT("A=canary\\\nB=2"), "line 1: a backslash"},
        {SLICE_INIT("A=\"canary\\\nmore\""), "line 1: a backslash"},
        {SLICE_INIT("\xff\xfe"), "line 1: the file is UTF-16"},
        {SLICE_INIT("A\0=\0x\0"), "line 1: the file is UTF-16"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct dotenv dotenv;
        struct error error;
        assert_false(dotenv_parse(cases[i].text, &dotenv, &error));
        assert_slice(slice_take(slice_of(error.message), strlen(cases[i].start)), cases[i].start);
        assert_null(strstr(error.message, "canary"));
        dotenv_free(&dotenv);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(values_are_read_as_people_write_them),
        cmocka_unit_test(what_is_unclear_is_an_error_that_names_only_the_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
