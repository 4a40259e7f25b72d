"""An HTTP/1.1 client that sends GET requests, and reads answers as leniently as browsers do."""
