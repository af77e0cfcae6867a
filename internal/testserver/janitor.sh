# Outlives the program that started it, to remove the folder $1 and end the
# process group in it with signal number $2. Each line of input is the group that
# now runs, or empty for none. Input ends when the program does, however it dies.
group=
while read -r line; do
	group=$line
done

if [ -n "$group" ]; then
	kill "-$2" "-$group"
	tries=50
	while kill -s 0 -- "-$group"; do
		if [ $((tries -= 1)) -eq 0 ]; then
			kill -s KILL -- "-$group"
			break
		fi
		sleep 0.1
	done
fi
rm -rf "$1"
