/* An OpenSM plugin that adds two routing engines.
 *
 * "weave" hands each swept subnet to a hopweave process, and installs the tables that it has proved.
 * All routing happens there. Whatever goes wrong with that process, OpenSM takes its next engine.
 * src/engine/exchange.rs has the other end.
 *
 * "hopweave" is the file engine with lanes. Both take these lines:
 *
 *   #row PORT_GUID N              the row of a sender
 *   #sl PORT_GUID OFFSET DIGITS   for one LID of a receiver, the SL from each row
 *   #vl NODE_GUID IN OUT DIGITS   for one turn of a switch, the VL of each SL
 *   #up NODE_GUID PORT            a switch's port towards the root of the multicast tree
 *
 * hopweave plugin builds it for the very OpenSM that will load it, as this does:
 *
 *   cc -O2 -shared -fPIC -isystem /usr/include/infiniband hopweave.c -o libhopweave.so
 */

#define _GNU_SOURCE

/* This must come first: it decides the layout of OpenSM's structures. */
#include <opensm/osm_config.h>

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include <opensm/osm_multicast.h>
#include <opensm/osm_opensm.h>
#include <opensm/osm_version.h>

/* This includes nothing of what it needs. */
#include <opensm/osm_mcast_mgr.h>

#ifndef HOPWEAVE_PROGRAM
#define HOPWEAVE_PROGRAM "/usr/bin/hopweave"
#endif

/* OpenSM exports it, and has no header for it. */
int osm_ucast_file_setup(struct osm_routing_engine *engine, osm_opensm_t *osm);

/* ---- Lanes and the multicast tree ---- */

/* One line. Its place tells the kinds apart, and holds an offset or two port numbers. */
struct entry {
	uint64_t guid;
	unsigned place;
	/* A row or a port. */
	unsigned number;
	/* While a group's tree is built: the members on this switch and below it. */
	unsigned members;
	char *digits;
};

enum { ROW = 1 << 16, SL = 2 << 16, VL = 3 << 16, UP = 4 << 16 };

/* OpenSM routes under its exclusive lock and answers queries under the shared one, which guards
 * these too. */
static struct entry *entries;
static size_t count, room;

static int compare(const void *left, const void *right)
{
	const struct entry *a = left, *b = right;

	if (a->guid != b->guid)
		return a->guid < b->guid ? -1 : 1;
	return (a->place > b->place) - (a->place < b->place);
}

static struct entry *find(ib_net64_t guid, unsigned place)
{
	struct entry key = { .guid = cl_ntoh64(guid), .place = place };

	return count ? bsearch(&key, entries, count, sizeof key, compare) : NULL;
}

static uint8_t digit(const struct entry *entry, size_t at, uint8_t otherwise)
{
	char c = entry && entry->digits && strnlen(entry->digits, at + 1) > at ? entry->digits[at] : 0;

	return !c ? otherwise : (c <= '9' ? c - '0' : c - 'a' + 10) & 15;
}

static void forget(void)
{
	while (count)
		free(entries[--count].digits);
	free(entries);
	entries = NULL;
	room = 0;
}

/* Takes a line that is one of ours, and passes over any other. Fails only without memory. */
static int add_entry(const char *line)
{
	struct entry entry = { 0 };
	unsigned first, second;

	if (sscanf(line, "#row %" SCNx64 " %u", &entry.guid, &entry.number) == 2)
		entry.place = ROW;
	else if (sscanf(line, "#up %" SCNx64 " %u", &entry.guid, &entry.number) == 2)
		entry.place = UP;
	else if (sscanf(line, "#sl %" SCNx64 " %u %ms", &entry.guid, &first, &entry.digits) == 3)
		entry.place = SL | (first & 255);
	else if (sscanf(line, "#vl %" SCNx64 " %u %u %ms", &entry.guid, &first, &second, &entry.digits) == 4)
		entry.place = VL | (first & 255) << 8 | (second & 255);
	else
		return 0;
	if (count == room) {
		struct entry *more = realloc(entries, (2 * room + 1024) * sizeof *more);

		if (!more) {
			free(entry.digits);
			return -1;
		}
		entries = more;
		room = 2 * room + 1024;
	}
	entries[count++] = entry;
	return 0;
}

static void sort_entries(void)
{
	if (count)
		qsort(entries, count, sizeof *entries, compare);
}

static uint8_t path_sl(void *context, uint8_t hint, const ib_net16_t slid, const ib_net16_t dlid)
{
	osm_subn_t *subnet = &((osm_opensm_t *)context)->subn;
	osm_port_t *from = osm_get_port_by_lid(subnet, slid), *to = osm_get_port_by_lid(subnet, dlid);
	const struct entry *row = from && to ? find(from->guid, ROW) : NULL;
	unsigned offset;

	if (!row)
		return hint;
	offset = (cl_ntoh16(dlid) - cl_ntoh16(osm_port_get_base_lid(to))) & 255;
	return digit(find(to->guid, SL | offset), row->number, hint);
}

static void update_sl2vl(void *context, osm_physp_t *port, uint8_t in, uint8_t out, ib_slvl_table_t *table)
{
	const struct entry *turn = find(osm_node_get_node_guid(port->p_node), VL | in << 8 | out);

	(void)context;
	for (uint8_t sl = 0; turn && sl < IB_MAX_NUM_VLS; sl++)
		ib_slvl_table_set(table, sl, digit(turn, sl, 0));
}

#define EACH(type, item, map) \
	for (type *item = (type *)cl_qmap_head(map); item != (type *)cl_qmap_end(map); \
	     item = (type *)cl_qmap_next((cl_map_item_t *)item))

static osm_physp_t *peer_of(osm_node_t *node, unsigned number)
{
	osm_physp_t *port = number && number < osm_node_get_num_physp(node) ? osm_node_get_physp_ptr(node, number) : NULL;

	return port ? osm_physp_get_remote(port) : NULL;
}

/* The port of a switch that leads to a member, or is one. */
static osm_physp_t *switch_port_of(osm_port_t *member)
{
	osm_physp_t *port = member->p_node->sw ? member->p_physp : osm_physp_get_remote(member->p_physp);

	return port && port->p_node->sw ? port : NULL;
}

static void add_to_group(osm_node_t *node, unsigned number, uint16_t mlid)
{
	osm_mcast_tbl_t *table = node->sw ? osm_switch_get_mcast_tbl_ptr(node->sw) : NULL;

	if (table && table->p_mask_tbl && mlid <= table->max_mlid_ho && mlid - IB_LID_MCAST_START_HO < table->mft_depth)
		osm_mcast_tbl_set(table, mlid, number);
}

/* A group gets the part of the one proved tree that joins its members. */
static ib_api_status_t build_group(void *context, osm_mgrp_box_t *box)
{
	osm_opensm_t *osm = context;
	unsigned members = 0, switches = cl_qmap_count(&osm->subn.sw_guid_tbl);
	cl_qlist_t list;
	cl_qmap_t map;
	int failed;

	osm_purge_mtree(&osm->sm, box);
	failed = osm_mcast_make_port_list_and_map(&list, &map, box);
	for (cl_list_item_t *item = cl_qlist_head(&list); !failed && item != cl_qlist_end(&list); item = cl_qlist_next(item)) {
		osm_physp_t *port = switch_port_of(((osm_mcast_work_obj_t *)item)->p_port);

		if (!port)
			continue;
		members++;
		add_to_group(port->p_node, port->port_num, box->mlid);
		/* Cables may have moved since the tree was made, so the climb is bounded. */
		for (unsigned hops = 0; port && hops < switches; hops++) {
			struct entry *up = find(osm_node_get_node_guid(port->p_node), UP);

			if (up)
				up->members++;
			port = up ? peer_of(port->p_node, up->number) : NULL;
		}
	}
	osm_mcast_drop_port_list(&list);
	for (struct entry *up = entries; up < entries + count; up++) {
		osm_node_t *node = up->members ? osm_get_node_by_guid(&osm->subn, cl_hton64(up->guid)) : NULL;
		osm_physp_t *parent = node && up->members < members ? peer_of(node, up->number) : NULL;

		if (parent) {
			add_to_group(node, up->number, box->mlid);
			add_to_group(parent->p_node, parent->port_num, box->mlid);
		}
		up->members = 0;
	}
	return failed ? IB_ERROR : IB_SUCCESS;
}

/* ---- The engine "hopweave" ---- */

static int (*load_tables)(void *context);

/* A failure makes OpenSM go on to its next engine, since the tables are not safe without their lanes. */
static int load(void *context)
{
	osm_opensm_t *osm = context;
	FILE *file = osm->subn.opt.lfts_file ? fopen(osm->subn.opt.lfts_file, "r") : NULL;
	char *line = NULL;
	size_t length = 0;
	int failed = !file;

	forget();
	while (!failed && getline(&line, &length, file) > 0 && line[0] == '#')
		failed = add_entry(line);
	free(line);
	sort_entries();
	failed = failed || load_tables(context);
	if (file)
		fclose(file);
	return failed ? -1 : 0;
}

static int set_up_file(struct osm_routing_engine *engine, osm_opensm_t *osm)
{
	if (osm_ucast_file_setup(engine, osm))
		return -1;
	load_tables = engine->ucast_build_fwd_tables;
	engine->ucast_build_fwd_tables = load;
	engine->path_sl = path_sl;
	engine->update_sl2vl = update_sl2vl;
	return 0;
}

/* ---- The engine "weave": the request ---- */

/* As ibnetdiscover names a link's speed. */
static const char *speed_of(osm_physp_t *port)
{
	static const char *const extended[16] = { [1] = "FDR", [2] = "EDR", [4] = "HDR", [8] = "NDR" };
	const ib_port_info_t *info = &port->port_info;
	/* A switch tells its capabilities only on port 0. */
	const osm_physp_t *base = port->p_node->sw ? osm_node_get_physp_ptr(port->p_node, 0) : port;
	const char *speed = extended[ib_port_info_get_link_speed_ext_active(info) & 15];

	if (speed && base && (base->port_info.capability_mask & IB_PORT_CAP_HAS_EXT_SPEEDS))
		return speed;
	if (port->ext_port_info.link_speed_active & FDR10)
		return "FDR10";
	switch (ib_port_info_get_link_speed_active(info)) {
	case IB_LINK_SPEED_ACTIVE_2_5:
		return "SDR";
	case IB_LINK_SPEED_ACTIVE_5:
		return "DDR";
	default:
		return "QDR";
	}
}

static unsigned width_of(const osm_physp_t *port)
{
	static const unsigned lanes[32] = { [1] = 1, [2] = 4, [4] = 8, [8] = 12, [16] = 2 };

	return lanes[port->port_info.link_width_active & 31] ?: 4;
}

static void write_id(FILE *out, const osm_node_t *node)
{
	char kind = node->sw ? 'S' : node->node_info.node_type == IB_NODE_TYPE_ROUTER ? 'R' : 'H';

	fprintf(out, "\"%c-%016" PRIx64 "\"", kind, cl_ntoh64(osm_node_get_node_guid(node)));
}

/* Any host's root sets its description, so nothing of it may end the quotes or the line. */
static void write_name(FILE *out, const osm_node_t *node)
{
	fputc('"', out);
	for (const char *c = node->print_desc; c && *c; c++)
		fputc(*c < ' ' || *c > '~' || *c == '"' ? '?' : *c, out);
	fputc('"', out);
}

static unsigned lid_of(osm_physp_t *port)
{
	return cl_ntoh16(port->p_node->sw ? osm_node_get_base_lid(port->p_node, 0) : osm_physp_get_base_lid(port));
}

/* A node and its cables, in the format of ibnetdiscover. */
static void write_node(FILE *out, osm_node_t *node)
{
	osm_physp_t *base = node->sw ? osm_node_get_physp_ptr(node, 0) : NULL;
	int is_router = node->node_info.node_type == IB_NODE_TYPE_ROUTER;

	if (base)
		fprintf(out, "switchguid=0x%" PRIx64 "(%" PRIx64 ")\n", cl_ntoh64(osm_node_get_node_guid(node)), cl_ntoh64(base->port_guid));
	fprintf(out, "%s\t%u ", node->sw ? "Switch" : is_router ? "Rt" : "Ca", node->node_info.num_ports);
	write_id(out, node);
	fputs("\t\t# ", out);
	write_name(out, node);
	if (base)
		fprintf(out, " base port 0 lid %u lmc %u", lid_of(base), osm_physp_get_lmc(base));
	fputc('\n', out);
	for (unsigned number = 1; number <= node->node_info.num_ports; number++) {
		osm_physp_t *far = peer_of(node, number);
		osm_physp_t *port = far ? osm_node_get_physp_ptr(node, number) : NULL;

		if (!far)
			continue;
		fprintf(out, "[%u]", number);
		if (!node->sw)
			fprintf(out, "(%" PRIx64 ") ", cl_ntoh64(port->port_guid));
		fputc('\t', out);
		write_id(out, far->p_node);
		fprintf(out, "[%u]", far->port_num);
		if (!far->p_node->sw)
			fprintf(out, "(%" PRIx64 ") ", cl_ntoh64(far->port_guid));
		fputs("\t\t# ", out);
		if (!node->sw)
			fprintf(out, "lid %u lmc %u ", lid_of(port), osm_physp_get_lmc(port));
		write_name(out, far->p_node);
		fprintf(out, " lid %u %ux%s\n", lid_of(far), width_of(port), speed_of(port));
	}
	fputc('\n', out);
}

static int write_request(FILE *out, osm_subn_t *subnet)
{
	char *cabling = NULL;
	size_t length = 0;
	FILE *text = open_memstream(&cabling, &length);
	int failed;

	if (!text)
		return -1;
	EACH(osm_node_t, node, &subnet->node_guid_tbl)
		write_node(text, node);
	failed = ferror(text) | fclose(text);
	fprintf(out, "hopweave sweep 1\nmanager 0x%016" PRIx64 "\ncabling %zu\n", cl_ntoh64(subnet->sm_port_guid), length);
	if (!failed)
		fwrite(cabling, 1, length, out);
	free(cabling);
	EACH(osm_switch_t, sw, &subnet->sw_guid_tbl) {
		unsigned size = sw->lft ? sw->lft_size : 0;

		fprintf(out, "table 0x%016" PRIx64 " %u\n", cl_ntoh64(osm_node_get_node_guid(sw->p_node)), size);
		if (size)
			fwrite(sw->lft, 1, size, out);
	}
	for (cl_fmap_item_t *item = cl_fmap_head(&subnet->mgrp_mgid_tbl); item != cl_fmap_end(&subnet->mgrp_mgid_tbl); item = cl_fmap_next(item)) {
		osm_mgrp_t *group = (osm_mgrp_t *)item;

		EACH(osm_mcm_port_t, member, &group->mcm_port_tbl)
			fprintf(out, "member %u 0x%016" PRIx64 "\n", cl_ntoh16(group->mlid), cl_ntoh64(member->port->guid));
	}
	fputs("end\n", out);
	return failed | fflush(out) | ferror(out) | fseek(out, 0, SEEK_SET);
}

/* ---- The engine "weave": the process ---- */

static char *state;
/* A file in memory, where hopweave status finds it. */
static int report_fd = -1;
static unsigned long sweeps, failures;
/* A process that was killed, and had not ended yet. */
static pid_t straggler;

/* In memory, so that a full disk stops nothing. */
static FILE *scratch(void)
{
	int fd = memfd_create("hopweave-sweep", MFD_CLOEXEC);
	FILE *file = fd < 0 ? NULL : fdopen(fd, "w+");

	if (!file && fd >= 0)
		close(fd);
	return file;
}

static double now(clockid_t clock)
{
	struct timespec time;

	clock_gettime(clock, &time);
	return time.tv_sec + 1e-9 * time.tv_nsec;
}

/* OpenSM answers no query meanwhile, and a standby takes over after 40 seconds of that. */
static double patience(osm_subn_t *subnet)
{
	const char *told = getenv("HOPWEAVE_ENGINE_TIMEOUT");
	double table = (double)cl_qmap_count(&subnet->sw_guid_tbl) * cl_ptr_vector_get_size(&subnet->port_lid_tbl);

	return told && atof(told) > 0 ? atof(told) : 20 + table / 1e6;
}

/* Returns an error number. The process gets none of OpenSM's blocked signals, nor its preloads. */
static int start(pid_t *child, FILE *request, FILE *answer)
{
	char pid[24];
	char *arguments[] = { HOPWEAVE_PROGRAM, "engine", "--state", state, "--opensm-pid", pid, NULL };
	char **variables;
	size_t total = 0, kept = 0;
	posix_spawn_file_actions_t files;
	posix_spawnattr_t attributes;
	sigset_t none;
	int error;

	snprintf(pid, sizeof pid, "%d", (int)getpid());
	while (environ[total])
		total++;
	if (!(variables = calloc(total + 1, sizeof *variables)))
		return ENOMEM;
	for (size_t at = 0; at < total; at++)
		if (strncmp(environ[at], "LD_PRELOAD=", 11))
			variables[kept++] = environ[at];
	sigemptyset(&none);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigmask(&attributes, &none);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETPGROUP);
	posix_spawn_file_actions_init(&files);
	error = posix_spawn_file_actions_adddup2(&files, fileno(request), STDIN_FILENO);
	error = error ?: posix_spawn_file_actions_adddup2(&files, fileno(answer), STDOUT_FILENO);
#if __GLIBC_PREREQ(2, 34)
	error = error ?: posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1);
#endif
	error = error ?: posix_spawn(child, HOPWEAVE_PROGRAM, &files, &attributes, arguments, variables);
	posix_spawn_file_actions_destroy(&files);
	posix_spawnattr_destroy(&attributes);
	free(variables);
	return error;
}

/* Runs the process to its end, and returns its exit status. Otherwise it returns -1, and says why. */
static int run(osm_subn_t *subnet, FILE *request, FILE *answer, char *why, size_t size)
{
	const struct timespec pause = { .tv_nsec = 5000000 };
	double limit = patience(subnet), deadline = now(CLOCK_MONOTONIC) + limit;
	pid_t child, ended;
	int status = 0, error;

	if (straggler && waitpid(straggler, NULL, WNOHANG))
		straggler = 0;
	if ((error = start(&child, request, answer))) {
		snprintf(why, size, "%s cannot be started: %s", HOPWEAVE_PROGRAM, strerror(error));
		return -1;
	}
	while (!(ended = waitpid(child, &status, WNOHANG)) && now(CLOCK_MONOTONIC) < deadline && !osm_exit_flag)
		nanosleep(&pause, NULL);
	if (!ended) {
		kill(-child, SIGKILL);
		straggler = child;
		snprintf(why, size, "hopweave did not answer within %g s; raise HOPWEAVE_ENGINE_TIMEOUT", limit);
		return -1;
	}
	if (WIFSIGNALED(status)) {
		snprintf(why, size, "hopweave was ended by signal %d", WTERMSIG(status));
		return -1;
	}
	/* Where OpenSM was started with SIGCHLD ignored there is no status, and the answer must tell. */
	return WEXITSTATUS(status);
}

/* ---- The engine "weave": the answer ---- */

/* Takes the lines after the report. Returns 0 only if every switch has got its table. */
static int read_routes(FILE *answer, osm_subn_t *subnet, int *is_stage)
{
	char *line = NULL;
	size_t length = 0;
	unsigned tables = 0, size;
	uint64_t guid;
	int failed = 0, has_ended = 0;

	while (!failed && !has_ended && getline(&line, &length, answer) > 0) {
		if (sscanf(line, "table %" SCNx64 " %u", &guid, &size) == 2) {
			osm_switch_t *sw = osm_get_switch_by_guid(subnet, cl_hton64(guid));

			failed = !sw || !sw->new_lft || size > sw->lft_size || fread(sw->new_lft, 1, size, answer) != size;
			/* OpenSM follows these entries when it answers a query. */
			for (unsigned lid = 0; !failed && lid < size; lid++)
				if (sw->new_lft[lid] >= sw->num_ports)
					sw->new_lft[lid] = OSM_NO_PATH;
			tables++;
		} else if (!strcmp(line, "again\n"))
			*is_stage = 1;
		else if (!strcmp(line, "end\n"))
			has_ended = 1;
		else
			failed = add_entry(line);
	}
	free(line);
	sort_entries();
	return failed || !has_ended || tables != cl_qmap_count(&subnet->sw_guid_tbl);
}

static void write_json_text(FILE *out, const char *text)
{
	fputc('"', out);
	for (; *text; text++)
		if ((unsigned char)*text < ' ' || *text == '"' || *text == '\\')
			fprintf(out, "\\u%04x", *text);
		else
			fputc(*text, out);
	fputc('"', out);
}

/* `outcome` is hopweave's own report. Without one, `why` stands in for it. */
static void publish(int is_routing, const char *outcome, const char *why)
{
	char *text = NULL;
	size_t length = 0;
	FILE *out = open_memstream(&text, &length);

	if (!out)
		return;
	fputs("{\"state\":", out);
	write_json_text(out, state);
	fprintf(out, ",\"sweeps\":%lu,\"failures\":%lu,\"is_routing\":%s,\"last\":", sweeps, failures, is_routing ? "true" : "false");
	if (outcome)
		fputs(outcome, out);
	else {
		fputs("{\"reason\":", out);
		write_json_text(out, why);
		fputc('}', out);
	}
	/* It only grows, and blanks fill the rest, so that a reader never finds it short. */
	fputc('}', out);
	for (off_t end = lseek(report_fd, 0, SEEK_END), at = ftello(out); at < end; at++)
		fputc(' ', out);
	if (!fclose(out) && pwrite(report_fd, text, length, 0) < 0)
		length = 0;
	free(text);
}

/* For a failure that hopweave could not journal itself. */
static void journal(const char *why)
{
	char *path = NULL, *text = NULL;
	double time = now(CLOCK_REALTIME);
	FILE *out = NULL;
	int fd = -1;

	mkdir(state, 0755);
	if (asprintf(&path, "%s/journal.jsonl", state) < 0)
		return;
	fd = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NONBLOCK, 0644);
	free(path);
	if (fd >= 0 && !(out = fdopen(fd, "a")))
		close(fd);
	if (!out)
		return;
	if (asprintf(&text, "OpenSM takes its fallback: %s", why) >= 0) {
		fprintf(out, "{\"format_version\":1,\"run\":%.0f,\"command\":\"weave\",\"time\":%.3f,\"event\":\"fallback\",\"text\":", 1000 * time, time);
		write_json_text(out, text);
		fputs("}\n", out);
		free(text);
	}
	fclose(out);
}

static int route(void *context)
{
	osm_opensm_t *osm = context;
	FILE *request = scratch(), *answer = scratch();
	char why[512] = "there is no memory for the request", *line = NULL;
	const char *outcome = NULL;
	size_t length = 0;
	int status = -1, is_stage = 0, has_routes = 0, is_routing = 0;

	forget();
	if (request && answer && !write_request(request, &osm->subn))
		status = run(&osm->subn, request, answer, why, sizeof why);
	if (status >= 0) {
		snprintf(why, sizeof why, "hopweave ended with status %d, and without a whole answer", status);
		if (!fseek(answer, 0, SEEK_SET) && getline(&line, &length, answer) > 9 && !strncmp(line, "report {", 8))
			outcome = line + 7;
		has_routes = outcome && ungetc(fgetc(answer), answer) != EOF;
		is_routing = has_routes && !status && !read_routes(answer, &osm->subn, &is_stage);
		if (has_routes && !is_routing)
			outcome = NULL;
	}
	sweeps++;
	if (!is_routing) {
		/* The next engine must find the tables empty. */
		EACH(osm_switch_t, sw, &osm->subn.sw_guid_tbl)
			if (sw->new_lft)
				memset(sw->new_lft, OSM_NO_PATH, sw->lft_size);
		forget();
		/* After hopweave release, the fallback is what was asked for. */
		failures += status || !outcome;
		osm_log(&osm->log, OSM_LOG_ERROR, "weave: the next engine routes: %s\n", outcome ?: why);
		if (!outcome)
			journal(why);
	} else if (is_stage)
		osm->subn.force_heavy_sweep = TRUE;
	publish(is_routing, outcome, why);
	free(line);
	if (request)
		fclose(request);
	if (answer)
		fclose(answer);
	return is_routing ? 0 : -1;
}

/* Weave needs no matrix of hops. OpenSM builds its own, for 1, only where its dumps or its cache do. */
static int count_hops(void *context)
{
	osm_opensm_t *osm = context;

	return osm_log_is_active(&osm->log, OSM_LOG_ROUTING) || osm->subn.opt.use_ucast_cache;
}

static int set_up_weave(struct osm_routing_engine *engine, osm_opensm_t *osm)
{
	const char *told = getenv("HOPWEAVE_STATE");
	char *folder = told && *told && *told != '/' ? get_current_dir_name() : NULL;
	int failed = !state && asprintf(&state, "%s%s%s", folder ?: "", folder ? "/" : "", told && *told ? told : "/var/lib/hopweave") < 0;

	free(folder);
	if (failed) {
		state = NULL;
		return -1;
	}
	if (report_fd < 0 && (report_fd = memfd_create("hopweave-report", MFD_CLOEXEC)) < 0)
		return -1;
	publish(0, NULL, "this OpenSM has not swept as master yet");
	engine->context = osm;
	engine->build_lid_matrices = count_hops;
	engine->ucast_build_fwd_tables = route;
	engine->path_sl = path_sl;
	/* OpenSM calls this only with qos TRUE. */
	engine->update_sl2vl = update_sl2vl;
	engine->mcast_build_stree = build_group;
	return 0;
}

static void *create(osm_opensm_t *osm)
{
	static const external_routing_engine_module_t engines[] = {
		{ .name = "weave", .setup = set_up_weave },
		{ .name = "hopweave", .setup = set_up_file },
	};

	/* The plugin must stay loaded once OpenSM knows any engine of it. */
	if (osm_register_external_routing_engine(osm, &engines[0], osm) != CL_SUCCESS)
		return NULL;
	osm_register_external_routing_engine(osm, &engines[1], osm);
	return osm;
}

static void destroy(void *plugin)
{
	(void)plugin;
	forget();
	free(state);
	if (report_fd >= 0)
		close(report_fd);
}

osm_event_plugin_t osm_event_plugin = { .osm_version = OSM_VERSION, .create = create, .delete = destroy };
