# docs/tutorial.md, taken from the page itself.
. "$SOURCE/tests/support/pages.sh"

test_the_tutorial_does_what_it_shows() {
    follow_page tutorial.md
    assert_file failures ''
    assert_eq "$(sh "$HOME/greeter/greet.sh" reader)" 'Hello, reader'
    refute test -e "$HOME/greeter/NOTES"
    assert_eq "$(ls "$MNT/local")" ''
}
