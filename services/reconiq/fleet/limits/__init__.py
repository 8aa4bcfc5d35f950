"""A site's reference levels and quality floors, and the flags on exams that lie far outside them or their charts."""
