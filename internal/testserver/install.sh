# Installs the Debian packages in $1 and keeps the services in $2 from starting.
set -eu
export DEBIAN_FRONTEND=noninteractive
export PATH="$PATH:/usr/sbin:/sbin"

# Test binaries run side by side, and may all find the same program missing.
exec 9</var/lib/dpkg
flock 9

# Packages ask this file whether to start their service; 101 is "forbidden".
policy=/usr/sbin/policy-rc.d
if [ ! -e "$policy" ]; then
	trap 'rm -f "$policy"' EXIT
	trap 'exit 1' HUP INT TERM
	printf '#!/bin/sh\nexit 101\n' >"$policy"
	chmod +x "$policy"
fi

apt-get -qq update
apt-get -qq -y -o DPkg::Lock::Timeout=300 -o Dpkg::Use-Pty=0 --no-install-recommends install $1 >/dev/null

if [ -n "$2" ] && [ -d /run/systemd/system ]; then
	systemctl --quiet disable --now $2
fi
