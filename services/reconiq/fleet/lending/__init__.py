"""What a CT series may borrow from the rest of its exam and from its scanner's history.

Each scored CT stack is stored with a `standing`: where it lies, what it lacks, and what it can lend. A `lender`
reads the standings and makes an offer, by the rules in `resolution`, `diameter` and `twins`. Only a stack's own
measurements enter its standing, so a borrowed value is never lent on.
"""
