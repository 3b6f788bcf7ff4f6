ALTER TABLE messages ADD COLUMN is_pinned INTEGER NOT NULL DEFAULT 0;
-- NULL unless turns had left the window.
ALTER TABLE messages ADD COLUMN sight TEXT;
