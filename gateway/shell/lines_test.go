package shell

import "strings"

func lines(text string) []string { return strings.Split(strings.TrimSpace(text), "\n") }

// In these lines, HERE is the absolute path of the directory in which they run.

var readingLines = append(lines(`
true
false
exit 7
exit 263
false; exit
(exit 3); echo $?
! true; echo "$?" ${?}
! false | false
true && echo a || echo b
false && echo a || echo b
true || echo a && echo b
false | true; echo $?
(cd dir; pwd); pwd
cd dir/sub && pwd && ls
cd missing || echo no
cd a.txt; echo $?
cd dir | true; pwd
exit 4 | true; echo on
(exit 2; echo no); echo on
echo 'a  b' "c  d" e\ \ f '' "" g
echo "a\"b" 'c\d' "e\f" "g\\h" i\\j \$k "\$l"
echo a#b # c
echo $(echo 'a   b') "$(echo 'a   b')" x$(echo ' y ')z
echo "$(ls dir)" $(true) "$(true)" end
echo $(echo $(echo deep)) "$(echo "in side")"
false; echo $(echo $?) $?
ls $(echo '*.txt') "$(echo '*.txt')"
echo -n a; echo -e 'b\tc\n\0101\x41\\ \q' -n
echo -e 'a\cb'; echo -E 'a\tb'; echo -x -- -
echo -e 500 Server is not configured for SSHFTP connections.\\r\\n
/bin/echo by path
echo a >/dev/null; echo b 2>/dev/null; echo c >&2; echo d 1>&2 2>/dev/null
ls missing 2>&1
ls missing 2>&1 >/dev/null | wc -l
ls missing a.txt >/dev/null 2>&1
(echo a; ls missing) 2>/dev/null | wc -l
wc -l < missing; echo $?
wc -c < /dev/null
echo *
echo .h* *.txt ?.txt [ab].* [!a].txt [[:digit:]]*
echo \* '*' "*" *\.txt "a".* a.tx\? [a\-z].txt
echo */ */* */*/* */one dir/*/deep
echo nothing* no/such/* a.txt/* [ [a
echo HERE/d*/o* ./*.txt dir//o*
echo with*; ls -d with*
ls
ls -a
ls -A -r
ls -l
ls -lA dir
ls -ln a.txt big dir
ls -lh
ls -lt; ls -lSr
ls -ld dir . HERE
ls -1 dir a.txt hollow
ls -R
ls -lR dir/
ls -F; ls -p
ls -li dir; ls -i a.txt
ls -l --time-style=long-iso a.txt; ls --full-time a.txt; ls -l --time-style=+%s a.txt; ls -l --time-style iso b.txt
ls missing
ls a.txt missing dir
ls a.txt/
ls ''
ls --bogus
ls a.txt -l
ls -l -- 'with space'
ls -l HERE/big | awk '{print $5}'
stat -c %s a.txt big
stat -c '%n %a %A %F %h %u %g %U %G %i %b %B %f' a.txt empty dir run.sh
stat --format='%Y|%y|%Z|%10s|%-10s|%04a|%%' a.txt
stat --printf '%s\t%n\n' HERE/a.txt
stat a.txt | grep -v -e Device -e Birth -e 'IO Block' -e 'Access: 2'
stat missing
stat missing 2>&1 | grep -c 'No such file or directory'
stat
test -e a.txt && test -f a.txt && test -d dir && test -s a.txt && test -r a.txt && test -w a.txt && test -x run.sh
test -e missing
test -f dir
test -s empty
test -x a.txt
test -L a.txt
test -e a.txt/x
test -f a.txt/
test -f ''
test; echo $?; test ''; echo $?; test -f; echo $?; test !; echo $?; test ! a; echo $?
[ a = a ] && [ a != b ] && [ -z '' ] && [ -n a ] && [ ! = ! ] && [ ! a = b ]
[ 10 -gt 9 -a 3 -le 3 ] && [ 1 -eq 2 -o 02 -ne 3 ] && [ ! \( 1 -lt 0 -o 1 -ge 2 \) ]
[ a -eq 1 ]
[ a = a
[ a b ]
[ b.txt -nt a.txt ] && [ a.txt -ot b.txt ] && [ a.txt -nt missing ]
[ "$(stat -c %s big)" -eq 1300000 ] && echo same
find .
find dir HERE/hollow -type f
find . -name '*.txt' -o -iname 'DEEP'
find . -maxdepth 1 -type d; find dir/ -mindepth 2
find . -type f ! -name '*.txt' -size +1 -print
find . -size -1; find . -size 1300000c; find . -size +1M
find . \( -empty -o -path '*sub/*' \) -print0
find . -type f -mtime +30; find . -type f -mmin -600; find . -type f -newer a.txt
find dir -type f -printf '%p %f %h %s %m %y %T@\n'
find missing dir -name one
find . -name
du -k dir; du -s dir; du -sh .; du -sb dir big
du -a dir; du -c -d 1 .; du -m big; du --apparent-size -B 512 big
du missing
df -P . | awk '{print $2}' | head -n 2; df -k a.txt | awk 'NR==2 {print $2}'; df -h . | awk '{print $2}'
df -P . | head -1 | tr -s ' '; df -B1 . | awk '{print $2, NF}'
df missing
md5sum a.txt
md5sum big empty HERE/a.txt 'with space' 'back\slash'
md5sum -b a.txt; sha1sum a.txt
md5sum missing a.txt
md5sum dir
sha256sum < 'a.txt'
sha256sum big | cut -d' ' -f1
echo abc | md5sum; md5sum < /dev/null
grep beta a.txt
grep -c a a.txt b.txt
grep -v -n beta a.txt; grep -i BETA < a.txt; grep -l beta a.txt b.txt; grep -h 1 a.txt b.txt
grep -q beta a.txt && echo found
grep absent a.txt
grep a missing
grep -s beta missing a.txt
grep -E '^(alpha|gamma) [0-9]+' a.txt; grep '^\(alpha\|beta\) [0-9]\{2\}' a.txt
echo '(OFL) a+b {1} *x ^y$z' | grep -o -e '(OFL)' -e 'a+b' -e '{1}' -e '*x' -e ' ^y$z'
grep -F . a.txt; grep -w alph a.txt; grep -x 'beta 22 y.z' a.txt; grep -m 1 -w '[[:alpha:]]*' a.txt
echo 'a\b]' | grep -oE '[]\]|^a{,2}'
cut -d: -f2 b.txt; cut -d: -f1,3- b.txt; cut -s -d : -f -2 b.txt
cut -c2-4,6 a.txt; cut -f1 a.txt
cut -f0 a.txt
cut a.txt
head -n 2 a.txt; head -1 b.txt; head -c 7 a.txt; head -n -1 a.txt; head -c -3 b.txt; head -n0 a.txt
head -n1 a.txt missing b.txt
head big | wc -c; head -c 1200000 big | md5sum
tail -n 2 a.txt; tail -1 b.txt; tail -c 4 a.txt; tail -n +3 a.txt; tail -c +20 a.txt; tail -n 0 a.txt
tail big | md5sum; tail -q -n 1 a.txt b.txt
tr a-z A-Z < a.txt; tr -d '\n0-9' < b.txt; tr -s ' ' < a.txt
echo '(DUL)' | tr -d '()' | tr '[:upper:]' '[:lower:]'
tr -cs '[:alpha:]' '\n' < a.txt; echo abc-d | tr abc- 'x\137'
echo a | tr a
wc a.txt; wc -l a.txt; wc -c big; wc -w < a.txt; wc < a.txt; wc -lw a.txt b.txt big; echo a b | wc
wc -l missing a.txt
(head -c 1300000 >/dev/null; wc -c) < big
awk '{print $2}' a.txt; awk '{ print $NF, $1 }' a.txt; awk '{print $(NF-1) "-" NR, NF;}' a.txt
awk -F: '{print $2, $9}' b.txt; awk -F '[: ]+' '{print $3}' a.txt b.txt; awk '{print}' b.txt
awk 'NR>1 {print $1}' a.txt; awk '$2 > 3' a.txt; awk '$1=="beta" {print $0}' a.txt; awk '/^g/{print $3}' a.txt; awk 'END{print NR}' a.txt
awk '{print $1}' missing
awk '{print $(NF-1)}' a.txt; awk -F: '/:/ {print $(NF-1)}' b.txt
date -u -d @1700000000; date -d @0 '+%Y-%m-%d %H:%M:%S %s %j %u %a %b %e %F %T %z %%'
date -R -d @1700000000; date -u -Iseconds -d @5; date -I -d @5; date -r a.txt +%s
/bin/date | wc -w
sleep 0.01 && sleep 0s 0m
sleep soon
hostname; hostname -s
`), "echo `echo a \\`echo b\\``", "echo a\\\nb 'c\nd'\necho e")

var changingLines = lines(`
mkdir new
mkdir dir
mkdir new/deeper
mkdir -p -m 775 new/deeper/still && stat -c %a new new/deeper/still
mkdir -pv dir/x/y/ dir HERE/z
mkdir -p a.txt
mkdir -p a.txt/x
mkdir -m u=rwx,g=rxs,o= new other; mkdir new/inner
mkdir -m 9 new
mkdir
rmdir hollow
rmdir dir
rmdir a.txt missing
rmdir --ignore-fail-on-non-empty dir
mkdir -p x/y/z && rmdir -p x/y/z
rm a.txt
rm -v a.txt missing b.txt
rm -f missing a.txt/x; echo $?; rm -f
rm dir
rm a.txt/
rm -d hollow dir
rm -rv dir
rm -rf HERE/dir/ hollow missing
rm -r .
rm *.txt \* ; ls
rm -- 'with space'
rm
mv a.txt new
mv a.txt b.txt
mv -n a.txt b.txt
mv -v a.txt b.txt dir
mv -t dir a.txt; mv -f b.txt dir/one
mv dir renamed && ls renamed
mv dir hollow
mv -T dir hollow
mv -T hollow dir
mv dir a.txt
mv -T a.txt hollow
mv dir dir/sub
mv a.txt a.txt
mv a.txt missing/
mv a.txt missing/b
mv a.txt b.txt missing
mv missing new
mv a.txt
chmod 640 a.txt b.txt
chmod u+x,g=u,o-r a.txt; chmod a=rX dir run.sh b.txt
chmod +w,+x a.txt; chmod =r b.txt; chmod -x run.sh
chmod -R go-rwx dir
chmod 2775 dir; chmod 750 dir; chmod 1777 hollow; ls -ld dir hollow | cut -c1-10
chmod 600 missing a.txt
chmod bogus a.txt
`)

// Before each of these, dir/one and dir/sub/deep are offline, and b.txt is on disk and on tape.
var tapeLines = lines(`
dmget HERE/dir/one && dmattr -a state dir/one dir/sub/deep
dmget a.txt empty
dmget dir; echo $?; dmput dir
dmget missing dir/one; echo $?; dmattr -a path,state dir/one
echo dir/one | dmget -nq -a
dmput -r b.txt
dmput -r -w a.txt b.txt empty && dmattr -a state a.txt b.txt empty
dmput -w a.txt; dmls -l a.txt
dmput -q a.txt
dmls -l HERE/dir/one
dmls -l b.txt dir/one missing | awk '{print $8}'
dmls -l dir | grep -v ' sub$'; dmls dir a.txt
dmattr -a state missing
dmattr HERE/dir/one | awk '{print $7, $12, $11, $10, $6, NF}'
dmattr b.txt | awk '{print $1, $12, $11, $10}' | cut -d' ' -f2-
ls -d dir/* 'with space' | dmattr -d : -a path,size,state,space
dmattr -l -a state,size b.txt
dmattr -a colour b.txt
dmfind dir -state OFL | dmget; dmfind . -state dul
dmfind HERE -type f ! -state REG -name '*e*'
`)
