# The holders in Debian's own daemons, which are stripped.

load ../lib
load ../daemons
load ../heaps

# Fails unless one holder, and one line below it, has nine tenths of what the heap has gained.
assert_one_holder_of_growth() { # BYTES_BEFORE LEAST_BYTES PACKAGE
    local grown
    find_leaks
    grown=$(($(leaks_value .in_use.bytes) - $1))
    echo "# $3: $(leaks_value ".holders[0].holds[0].bytes * 100 / $grown | floor") % of $grown bytes" >&3
    ((grown >= $2 && $(leaks_value '.holders[0].holds[0].bytes') * 10 >= grown * 9))
    assert_match "$(leaks_value .hint)" "Install $3-dbgsym"
}

@test "haproxy: a full stick table has one holder" {
    cat >haproxy.conf <<END
global
    stats socket $PWD/haproxy.sock level admin
    nbthread 2
backend visitors
    stick-table type string len 32 size 50000 expire 1h store gpc0
END
    background haproxy -db -f haproxy.conf >haproxy.log 2>&1
    target=$!
    wait_for test -S haproxy.sock
    find_leaks
    before=$(leaks_value .in_use.bytes)
    python3 -c 'import socket
for first in range(0, 50000, 200):
    s = socket.socket(socket.AF_UNIX); s.connect("haproxy.sock")
    s.sendall(";".join(f"set table visitors key visitor-{n} data.gpc0 1" for n in range(first, first + 200)).encode() + b"\n")
    while s.recv(65536): pass'
    assert_one_holder_of_growth "$before" $((50000 * 150)) haproxy
}

@test "rsyslog: a blocked queue has one holder" {
    mkfifo unread
    cat >rsyslog.conf <<END
module(load="imuxsock" SysSock.Use="off")
input(type="imuxsock" Socket="$PWD/log.sock" RateLimit.Interval="0")
action(type="ompipe" pipe="$PWD/unread" action.resumeRetryCount="-1" queue.type="LinkedList" queue.size="200000")
END
    background rsyslogd -n -f rsyslog.conf -i "$PWD/rsyslog.pid" >rsyslog.log 2>&1
    target=$!
    wait_for test -S log.sock
    find_leaks
    before=$(leaks_value .in_use.bytes)
    python3 -c 'import socket
s = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM); s.connect("log.sock")
for n in range(50000): s.send(b"<14>shop: order %d was paid for %s" % (n, b"x" * 150))'
    assert_one_holder_of_growth "$before" $((40000 * 400)) rsyslog
}
