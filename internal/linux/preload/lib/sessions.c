/* Sessions of an SSH server. The server builds a fresh environment for each, which would lose this
 * library and the fabric's defaults. VERBENA_SESSION has those as lines of NAME=VALUE, and the
 * server's execve adds them. No other program's does, so env -i still clears everything. */
#include <stdlib.h>
#include <string.h>

#include "libc.h"

static const char carrier[] = "VERBENA_SESSION";

/* The value of VERBENA_SESSION in a server, and NULL in any other program. It is a copy, since a
 * server overwrites its environment with its title. */
static char *carried;

static bool is_server(const char *program)
{
	static const char *const servers[] = {"sshd", "sshd-session", "dropbear"};
	for (size_t i = 0; i < sizeof servers / sizeof *servers; i++)
		if (strcmp(program, servers[i]) == 0)
			return true;
	return false;
}

__attribute__((constructor)) static void remember_settings(void)
{
	const char *settings = is_server(program_invocation_short_name) ? getenv(carrier) : NULL;
	if (settings)
		carried = strdup(settings);
}

/* find returns the place of a variable in an environment, or that of the NULL at its end. */
static char **find(char *const *env, const char *name)
{
	size_t length = strlen(name);
	while (*env && !(strncmp(*env, name, length) == 0 && (*env)[length] == '='))
		env++;
	return (char **)env;
}

/* make_entry returns NAME=FIRST, or NAME=FIRST:SECOND if there is a second. It returns NULL for
 * want of memory. */
static char *make_entry(const char *name, const char *first, const char *second)
{
	char *entry = malloc(strlen(name) + strlen(first) + (second ? strlen(second) : 0) + sizeof "=:");
	if (!entry)
		return NULL;
	char *end = stpcpy(stpcpy(stpcpy(entry, name), "="), first);
	if (second)
		strcpy(stpcpy(end, ":"), second);
	return entry;
}

/* add sets a variable in an environment that has room for it. What the session has set wins, but
 * the fabric's directories go first in its PATH, and the fabric's libraries last in its LD_PRELOAD. */
static void add(char **env, const char *name, const char *value)
{
	char **place = find(env, name);
	const char *own = *place ? *place + strlen(name) + 1 : NULL;
	char *entry = NULL;
	if (!own)
		entry = make_entry(name, value, NULL);
	else if (strcmp(name, "PATH") == 0)
		entry = make_entry(name, value, own);
	else if (strcmp(name, "LD_PRELOAD") == 0 && !strstr(own, value))
		entry = make_entry(name, own, value);
	if (entry)
		*place = entry;
}

/* with_settings returns an environment with the fabric's settings added. Nothing is freed, since the
 * process is a child of the server that either execs or exits. */
static char *const *with_settings(char *const *env)
{
	size_t count = 0;
	while (env[count])
		count++;
	size_t most_added = strlen(carried) + 1;
	char **merged = calloc(count + most_added + 1, sizeof *merged);
	char *lines = strdup(carried);
	if (!merged || !lines) {
		free(merged);
		free(lines);
		return env;
	}
	memcpy(merged, env, count * sizeof *merged);
	add(merged, carrier, carried);
	while (lines) {
		char *value = strsep(&lines, "\n");
		const char *name = strsep(&value, "=");
		if (value)
			add(merged, name, value);
	}
	return merged;
}

/* This looks nothing up, since a child of vfork may call it. */
HOOK(int, execve, (const char *path, char *const *argv, char *const *env))
{
	if (carried && env && *find(env, "SSH_CONNECTION"))
		env = with_settings(env);
	return (int)vb_return(SYSCALL(execve, path, argv, env));
}
