#include "history/decode/packets.h"

#ifdef PERFLOOM_HAVE_LIBIPT

#include <intel-pt.h>

struct error *packets_check_support(void)
{
    return NULL;
}

static struct pt_config config_of(const struct pt_setup *setup, struct bytes packets)
{
    struct pt_config config = {.size = sizeof config,
                               .begin = (u8 *)packets.data,
                               .end = (u8 *)packets.data + packets.size,
                               .cpuid_0x15_eax = setup->tsc_ctc_denominator,
                               .cpuid_0x15_ebx = setup->tsc_ctc_numerator,
                               .mtc_freq = setup->mtc_period,
                               .nom_freq = setup->nominal_ratio};
    if (setup->family) {
        config.cpu = (struct pt_cpu){pcv_intel, setup->family, setup->model, setup->stepping};
        pt_cpu_errata(&config.errata, &config.cpu); /* a model that it does not know has none */
    }
    return config;
}

static bool tell(struct packet_reader *reader, enum packet_news news, u64 from, u64 to)
{
    reader->news = news;
    reader->from = from;
    reader->to = to;
    return true;
}

/* False for an event that does not change where the program goes. */
static bool take_event(struct packet_reader *reader, const struct pt_event *event)
{
    const __auto_type fields = &event->variant;
    u64 if_known = event->ip_suppressed ? 0 : UINT64_MAX;
    switch (event->type) {
    case ptev_enabled:
        return tell(reader, NEWS_ENABLED, 0, fields->enabled.ip);
    case ptev_disabled:
        return tell(reader, NEWS_DISABLED, 0, fields->disabled.ip & if_known);
    case ptev_async_disabled:
        return tell(reader, NEWS_INTERRUPTED, fields->async_disabled.at, 0);
    case ptev_async_branch:
        return tell(reader, NEWS_INTERRUPTED, fields->async_branch.from,
                    fields->async_branch.to & if_known);
    case ptev_overflow:
        return tell(reader, NEWS_OVERFLOW, 0, fields->overflow.ip & if_known);
    case ptev_exec_mode:
        reader->is_32_bit = fields->exec_mode.mode != ptem_64bit;
        return false;
    default:
        return false;
    }
}

static void read_news(struct packet_reader *reader)
{
    struct pt_event event;
    while (reader->status >= 0 && (reader->status & pts_event_pending)) {
        reader->status = pt_qry_event(reader->decoder, &event, sizeof event);
        if (reader->status >= 0 && take_event(reader, &event))
            return;
    }
    if (reader->status >= 0) {
        reader->news = reader->status & pts_eos ? NEWS_END : NEWS_BRANCH;
    } else {
        reader->news = reader->status == -pte_eos ? NEWS_END : NEWS_DAMAGE;
        reader->damage = pt_errstr(pt_errcode(reader->status));
    }
}

/* The query decoder tells the time only after a query. */
static struct error *read_start_tsc(const struct pt_config *config, u64 *tsc)
{
    struct pt_packet_decoder *decoder = pt_pkt_alloc_decoder(config);
    TRY_ALLOC(decoder);
    struct pt_packet packet = {0};
    int status = pt_pkt_sync_set(decoder, 0);
    while (status >= 0 && packet.type != ppt_tsc && packet.type != ppt_psbend)
        status = pt_pkt_next(decoder, &packet, sizeof packet);
    if (status >= 0 && packet.type == ppt_tsc)
        *tsc = packet.payload.tsc.tsc;
    pt_pkt_free_decoder(decoder);
    return NULL;
}

struct error *packet_reader_open(struct packet_reader *reader, const struct pt_setup *setup,
                                 struct bytes packets)
{
    struct pt_config config = config_of(setup, packets);
    *reader = (struct packet_reader){.decoder = pt_qry_alloc_decoder(&config)};
    TRY_ALLOC(reader->decoder);
    u64 start = 0;
    reader->status = pt_qry_sync_set(reader->decoder, &start, 0);
    if (reader->status >= 0 && !(reader->status & pts_ip_suppressed))
        reader->start = start;
    read_news(reader);
    return setup->conversion.multiplier ? read_start_tsc(&config, &reader->start_tsc) : NULL;
}

void packet_reader_close(struct packet_reader *reader)
{
    pt_qry_free_decoder(reader->decoder);
    reader->decoder = NULL;
}

static bool take_answer(struct packet_reader *reader, int status)
{
    if (LIKELY(status == 0))
        return true;
    if (status == -pte_bad_query)
        return false;
    reader->status = status;
    read_news(reader);
    return status > 0;
}

bool packet_reader_direction(struct packet_reader *reader, bool *is_taken)
{
    int taken = 0, status = pt_qry_cond_branch(reader->decoder, &taken);
    *is_taken = taken;
    return take_answer(reader, status);
}

bool packet_reader_target(struct packet_reader *reader, u64 *target)
{
    int status = pt_qry_indirect_branch(reader->decoder, target);
    if (status > 0 && (status & pts_ip_suppressed))
        *target = 0;
    return take_answer(reader, status);
}

void packet_reader_skip(struct packet_reader *reader)
{
    bool is_taken;
    u64 target;
    if (reader->news != NEWS_BRANCH) {
        read_news(reader);
    } else if (!packet_reader_direction(reader, &is_taken) && reader->news == NEWS_BRANCH &&
               !packet_reader_target(reader, &target) && reader->news == NEWS_BRANCH) {
        reader->status = -pte_bad_query;
        read_news(reader);
    }
}

u64 packet_reader_tsc(const struct packet_reader *reader)
{
    u64 tsc = 0;
    return pt_qry_time(reader->decoder, &tsc, NULL, NULL) < 0 ? 0 : tsc;
}

static const char *const packet_names[] = {
    [ppt_pad] = "PAD",         [ppt_psb] = "PSB",   [ppt_psbend] = "PSBEND",
    [ppt_fup] = "FUP",         [ppt_tip] = "TIP",   [ppt_tip_pge] = "TIP.PGE",
    [ppt_tip_pgd] = "TIP.PGD", [ppt_tnt_8] = "TNT", [ppt_tnt_64] = "TNT",
    [ppt_mode] = "MODE",       [ppt_pip] = "PIP",   [ppt_vmcs] = "VMCS",
    [ppt_cbr] = "CBR",         [ppt_tsc] = "TSC",   [ppt_tma] = "TMA",
    [ppt_mtc] = "MTC",         [ppt_cyc] = "CYC",   [ppt_stop] = "TraceStop",
    [ppt_ovf] = "OVF",         [ppt_mnt] = "MNT",   [ppt_exstop] = "EXSTOP",
    [ppt_mwait] = "MWAIT",     [ppt_pwre] = "PWRE", [ppt_pwrx] = "PWRX",
    [ppt_ptw] = "PTWRITE",
};

/* An address is stored as its difference from the one before. */
static void dump_address(const struct pt_packet_ip *packet, u64 *last, struct output *output)
{
    static const u8 stored_bits[] = {[pt_ipc_update_16] = 16,
                                     [pt_ipc_update_32] = 32,
                                     [pt_ipc_update_48] = 48,
                                     [pt_ipc_sext_48] = 48,
                                     [pt_ipc_full] = 64};
    if (packet->ipc == pt_ipc_suppressed) {
        output_text(output, " suppressed");
        return;
    }
    u64 mask = UINT64_MAX >> (64 - stored_bits[packet->ipc]);
    if (packet->ipc == pt_ipc_sext_48)
        *last = packet->ip >> 47 & 1 ? UINT64_MAX : 0;
    *last = (*last & ~mask) | (packet->ip & mask);
    output_text(output, " 0x");
    output_hex(output, *last, 0);
}

static void dump_mode(const struct pt_packet_mode *mode, struct output *output)
{
    if (mode->leaf == pt_mol_exec)
        output_printf(output, ".Exec %d", mode->bits.exec.csl ? 64 : 16 << mode->bits.exec.csd);
    else
        output_printf(output, ".TSX%s%s", mode->bits.tsx.intx ? " in-transaction" : "",
                      mode->bits.tsx.abrt ? " abort" : "");
}

static bool number_in(const struct pt_packet *packet, u64 *number)
{
    const __auto_type payload = &packet->payload;
    const struct {
        enum pt_packet_type type;
        u64 number;
    } numbers[] = {{ppt_pip, payload->pip.cr3},     {ppt_vmcs, payload->vmcs.base},
                   {ppt_cbr, payload->cbr.ratio},   {ppt_tsc, payload->tsc.tsc},
                   {ppt_tma, payload->tma.ctc},     {ppt_mtc, payload->mtc.ctc},
                   {ppt_cyc, payload->cyc.value},   {ppt_mnt, payload->mnt.payload},
                   {ppt_ptw, payload->ptw.payload}, {ppt_mwait, payload->mwait.hints}};
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        *number = numbers[i].number;
        if (numbers[i].type == packet->type)
            return true;
    }
    return false;
}

static void dump_packet(const struct pt_packet *packet, u64 *last_address, struct output *output)
{
    enum pt_packet_type type = packet->type;
    u64 number;
    output_text(output, type < COUNT_OF(packet_names) && packet_names[type] ? packet_names[type]
                                                                            : "unknown");
    if (type == ppt_psb) {
        *last_address = 0;
    } else if (type == ppt_fup || type == ppt_tip || type == ppt_tip_pge || type == ppt_tip_pgd) {
        dump_address(&packet->payload.ip, last_address, output);
    } else if (type == ppt_tnt_8 || type == ppt_tnt_64) {
        output_char(output, ' ');
        for (unsigned bit = packet->payload.tnt.bit_size; bit-- > 0;)
            output_char(output, packet->payload.tnt.payload >> bit & 1 ? 'T' : 'N');
    } else if (type == ppt_mode) {
        dump_mode(&packet->payload.mode, output);
    } else if (number_in(packet, &number)) {
        output_printf(output, " 0x%" PRIx64, number);
    }
}

static void dump_span(struct pt_packet_decoder *decoder, u64 offset, struct output *output)
{
    u64 last_address = 0;
    struct pt_packet packet = {0};
    for (int size = pt_pkt_sync_set(decoder, 0); size >= 0; offset += (u64)size) {
        size = pt_pkt_next(decoder, &packet, sizeof packet);
        if (size == -pte_eos || (size >= 0 && packet.type == ppt_pad))
            continue;
        output_hex(output, offset, 10);
        output_text(output, "  ");
        if (size < 0)
            output_printf(output, "[damaged up to the next PSB: %s]", pt_errstr(pt_errcode(size)));
        else
            dump_packet(&packet, &last_address, output);
        output_char(output, '\n');
    }
}

struct error *packets_dump(const struct pt_setup *setup, struct bytes packets, u64 offset,
                           struct output *output)
{
    for (size_t start = pt_find_psb(packets, 0), end; start < packets.size; start = end) {
        end = pt_find_psb(packets, start + PT_PSB_SIZE);
        struct pt_config config =
            config_of(setup, (struct bytes){packets.data + start, end - start});
        struct pt_packet_decoder *decoder = pt_pkt_alloc_decoder(&config);
        TRY_ALLOC(decoder);
        dump_span(decoder, offset + start, output);
        pt_pkt_free_decoder(decoder);
    }
    return output_check(output);
}

#else

#define UNUSED __attribute__((unused))

struct error *packets_check_support(void)
{
    return error_remedy(error_new("this perfloom was built without libipt, which decodes traces"),
                        "install libipt (on Debian: libipt-dev) and build again with "
                        "-DPERFLOOM_LIBIPT=ON; or read the trace with 'perf script'");
}

struct error *packet_reader_open(struct packet_reader *reader, UNUSED const struct pt_setup *setup,
                                 UNUSED struct bytes packets)
{
    *reader = (struct packet_reader){.news = NEWS_END};
    return packets_check_support();
}

void packet_reader_close(UNUSED struct packet_reader *reader)
{
}

bool packet_reader_direction(UNUSED struct packet_reader *reader, bool *is_taken)
{
    *is_taken = false;
    return false;
}

bool packet_reader_target(UNUSED struct packet_reader *reader, u64 *target)
{
    *target = 0;
    return false;
}

void packet_reader_skip(UNUSED struct packet_reader *reader)
{
}

u64 packet_reader_tsc(UNUSED const struct packet_reader *reader)
{
    return 0;
}

struct error *packets_dump(UNUSED const struct pt_setup *setup, UNUSED struct bytes packets,
                           UNUSED u64 offset, UNUSED struct output *output)
{
    return packets_check_support();
}

#endif
