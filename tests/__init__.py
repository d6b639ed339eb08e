"""A regular package, since pgx installs one of this name that would hide a bare folder."""
