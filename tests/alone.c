/* Linked with the whole of one role and not the other, so that a use of the other cannot link. */
int main(void)
{
    return 0;
}
