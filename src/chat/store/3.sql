CREATE TABLE pictures (
    number INTEGER PRIMARY KEY,
    attachment INTEGER NOT NULL REFERENCES attachments ON DELETE CASCADE,
    width INTEGER NOT NULL,
    height INTEGER NOT NULL,
    is_frame INTEGER NOT NULL,
    detail TEXT,
    -- Rows of RGB, so that a chat opens without decoding its pictures.
    thumbnail BLOB NOT NULL,
    file BLOB NOT NULL
) STRICT;
CREATE INDEX pictures_by_attachment ON pictures (attachment);
