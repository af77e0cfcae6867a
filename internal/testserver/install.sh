# Installs the Debian packages in $1. No service of a package that this adds is
# left running or enabled at boot. The services of other packages are left alone.
set -eu
export DEBIAN_FRONTEND=noninteractive
export PATH="$PATH:/usr/sbin:/sbin"
root=${DPKG_ROOT:-}

# Test binaries run side by side, and may all find the same program missing.
exec 9<"$root/var/lib/dpkg"
flock 9

packages() {
	dpkg-query --show --showformat '${db:Status-Status} ${binary:Package}\n' |
		awk '$1 != "not-installed" && $1 != "config-files" { print $2 }'
}

clusters() { find "$root/etc/postgresql" -name start.conf 2>/dev/null || true; }

# Prints the input's lines that are not among the lines of $1.
except() { grep -vxF -e "$1" || true; }

# The links are changed directly, because systemctl may be missing or have no
# systemd to talk to. Debian's tools keep such a change through upgrades.
disable_unit() {
	if [ -d "$root/run/systemd/system" ]; then
		systemctl --quiet stop "$1" 2>/dev/null || true # A template cannot be stopped.
	fi
	if [ -d "$root/etc/systemd" ]; then
		find "$root/etc/systemd" -type l -lname "*/$1" -delete
	fi
}

disable_init_script() {
	for link in "$root"/etc/rc?.d/S[0-9][0-9]"$1"; do
		if [ -L "$link" ]; then
			mv -f "$link" "${link%/*}/K01$1"
		fi
	done
}

disable_new_services() {
	for package in $(packages | except "$old_packages"); do
		dpkg-query --listfiles "$package" | while read -r file; do
			case $file in
			*/systemd/system/*.* | */systemd/user/*.*) disable_unit "${file##*/}" ;;
			/etc/init.d/?*) disable_init_script "${file##*/}" ;;
			esac
		done
	done
	# A postgresql service that was there already would start a new cluster too.
	clusters | except "$old_clusters" | while read -r file; do
		echo manual >"$file"
	done
}

old_packages=$(packages)
old_clusters=$(clusters)
own_policy=

# A failed or interrupted installation may have enabled some services too.
trap 'rm -f "$own_policy"; disable_new_services' EXIT
trap 'exit 1' HUP INT TERM

# Packages ask this file whether to start their service; 101 is "forbidden".
if [ ! -e "$root/usr/sbin/policy-rc.d" ]; then
	own_policy=$root/usr/sbin/policy-rc.d
	printf '#!/bin/sh\nexit 101\n' >"$own_policy"
	chmod +x "$own_policy"
fi

apt-get -qq update
apt-get -qq -y -o DPkg::Lock::Timeout=300 -o Dpkg::Use-Pty=0 --no-install-recommends install $1 >/dev/null
