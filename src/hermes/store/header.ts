/** The first bytes of every SQLite database. */
export const SQLITE_HEADER = Buffer.from('SQLite format 3\0');
