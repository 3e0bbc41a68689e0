import { expect, test } from 'vitest';
import { suggestEntry } from '#src/jobs/approvals/suggest.js';

const suggest = (command, more = {}, understandsQuotes = false) =>
  suggestEntry({ tool: 'terminal', gate: 'cron', command, ...more }, { entries: [], understandsQuotes });

test.each([
  ['rm -rf /tmp/build', 'rm -rf /tmp/build'],
  ['rm -rf out/*.o dist/[ab]?', 'rm -rf out/[*].o dist/[[]ab][?]'],
  ['rm -rf ./node_modules/npm', 'rm -rf ./node_modules/npm'],
  ['rm -rf ~/.hermes/cache/images', 'rm -rf ~/.hermes/cache/images'],
  ['rm -rf /srv/git/push-logs', 'rm -rf /srv/git/push-logs'],
  ['git reset --hard origin/main', 'git reset --hard origin/main'],
  ['docker restart web', 'docker restart web'],
  ['systemctl --user restart garden', 'systemctl --user restart garden'],
  ['python3 -c "print(1)"', 'python3 -c "print(1)"'],
  ["find /tmp/x -name '*.log' -delete", "find /tmp/x -name '[*].log' -delete"],
])('%s gets the entry %s', (command, entry) => {
  expect(suggest(command)).toEqual({ entry });
});

test.each([
  ['git push --force origin main', /pushes/],
  ['env X=1 /usr/bin/git -C repo pu""sh -f', /pushes/],
  ['bash -c "git push"', /pushes/],
  [`python -c "run(['git', 'push'])"`, /pushes/],
  ['npm publish', /publishes/],
  ['python3 -m pip install requests', /installs/],
  ['sh -c "apt-get -y install jq"', /installs/],
  ['npm i left-pad', /installs/],
  ['sudo rm -rf /var/cache/x', /another user/],
  ['rsync -a --delete out/ host:/srv', /another machine/],
  ['curl -T notes.txt http://localhost', /sends data/],
  ['dd if=a of=b', /disk/],
  ['systemctl --user restart hermes-gateway', /changes Hermes/],
  ['sed -i s/manual/off/ ~/.hermes/config.yaml', /changes Hermes/],
  ['rm -rf ~/.hermes', /changes Hermes/],
  ['cp key ~/.ssh/authorized_keys', /its keys/],
  ['rm -rf build && make', /shell operator/],
  ['rm -rf build 2>/dev/null', /shell operator/],
  ["sqlite3 a.db 'DELETE FROM t;'", /shell operator/],
  ['rm -rf $DIR', /variable/],
  ['rm -rf "$@"', /variable/],
  [`rm -rf "'$DIR'"`, /variable/],
  ["rm -rf '${DIR}'", /variable/],
  ['rm -rf *', /whatever folder/],
  ['rm -rf ../', /whatever folder/],
  ['rm -rf a\u202eb', /cannot be shown/],
])('%s gets no entry, and the reason', (command, why) => {
  expect(suggest(command)).toEqual({ why: expect.stringMatching(why), instead: expect.any(String) });
});

test.each([
  [{ tool: 'execute_code' }, /execute_code/],
  [{ gate: 'hardline' }, /fixed blocklist/],
  [{ gate: 'deny-rule' }, /approvals.deny/],
  [{ gate: 'person' }, /said no/],
  [{ gate: 'smart' }, /judged/],
  [{ flaw: 'secret' }, /secret/],
  [{ flaw: 'incomplete' }, /not stored whole/],
])('a harmless command gets no entry with %o', (more, why) => {
  expect(suggest('rm -rf /tmp/build', more).why).toMatch(why);
});

test('a quoted operator gets an entry where Hermes can match one', () => {
  expect(suggest("sqlite3 a.db 'DELETE FROM t;'", {}, true)).toEqual({ entry: "sqlite3 a.db 'DELETE FROM t;'" });
});
