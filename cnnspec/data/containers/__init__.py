"""Files that hold a folder's worth of data. Each is unpacked once, into the cache, and read from there."""
