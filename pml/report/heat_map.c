/* Who sent how much to whom, as a picture. */
#include "pml/report/page.h"

enum { SIDE = 600, MARGIN = 56, SHADES = 7, MOST_TICKS = 10 };

typedef struct map {
    size_t ranks, width, bins, cell;
    unsigned top, step; /* binary logarithms: of the largest cell, and from shade to shade */
    const tern_amount_t (*cells)[TERN_BINS];
} map_t;

static void choose_shades(map_t *map)
{
    uint64_t least = UINT64_MAX, most = 1;
    for (size_t i = 0; i < map->bins * map->bins; i++) {
        uint64_t bytes = map->cells[i / map->bins][i % map->bins].bytes;
        least = tern_min(least, bytes ? bytes : UINT64_MAX);
        most = tern_max(most, bytes);
    }
    map->top = tern_log2(most);
    map->step = (map->top - tern_log2(tern_min(least, most))) / SHADES + 1;
}

/* Zero is the darkest. */
static unsigned shade_of(const map_t *map, uint64_t bytes)
{
    return tern_min((map->top - tern_log2(bytes | 1)) / map->step, SHADES - 1);
}

static void write_ranks(FILE *page, const map_t *map, size_t bin)
{
    size_t first = bin * map->width, last = tern_min(first + map->width, map->ranks) - 1;
    if (first == last)
        fprintf(page, "rank %zu", first);
    else
        fprintf(page, "ranks %zu-%zu", first, last);
}

static void write_cell(FILE *page, const map_t *map, size_t row, size_t column)
{
    tern_amount_t amount = map->cells[row][column];
    fprintf(page, "<rect class=\"s%u\" x=\"%zu\" y=\"%zu\" width=\"%zu\" height=\"%zu\"><title>",
            shade_of(map, amount.bytes), column * map->cell, row * map->cell, map->cell, map->cell);
    write_ranks(page, map, row);
    fputs(" to ", page);
    write_ranks(page, map, column);
    fprintf(page, ": %s in %s messages</title></rect>\n", tern_bytes_figure(amount.bytes).text,
            tern_count_figure(amount.messages).text);
}

static void write_axes(FILE *page, const map_t *map)
{
    size_t side = map->bins * map->cell, every = (map->bins + MOST_TICKS - 1) / MOST_TICKS;
    for (size_t bin = 0; bin < map->bins; bin += every) {
        size_t middle = bin * map->cell + map->cell / 2;
        fprintf(page, "<text x=\"%zu\" y=\"-6\" text-anchor=\"middle\">%zu</text>", middle,
                bin * map->width);
        fprintf(page, "<text x=\"-6\" y=\"%zu\" text-anchor=\"end\">%zu</text>\n", middle + 4,
                bin * map->width);
    }
    fprintf(page,
            "<text x=\"%zu\" y=\"-26\" text-anchor=\"middle\">to rank</text>"
            "<text transform=\"rotate(-90)\" x=\"-%zu\" y=\"-44\" text-anchor=\"middle\">from rank"
            "</text><rect class=\"frame\" width=\"%zu\" height=\"%zu\"/>\n",
            side / 2, side / 2, side, side);
}

static void write_legend(FILE *page, const map_t *map)
{
    fputs("<p class=\"legend\">", page);
    for (unsigned shade = 0; shade < SHADES; shade++) {
        bool is_last = shade == SHADES - 1 || (shade + 1) * map->step > map->top;
        fprintf(page, "<span><i class=\"s%u\"></i>", shade);
        if (is_last) {
            fputs(shade ? "less</span>" : "any</span>", page);
            break;
        }
        fprintf(page, "from %s</span> ",
                tern_bytes_figure(UINT64_C(1) << (map->top + 1 - (shade + 1) * map->step)).text);
    }
    fputs("</p>\n", page);
}

void tern_page_write_heat_map(FILE *page, const tern_summary_t *summary)
{
    size_t count = summary->rank_count;
    map_t *map = &(map_t){.ranks = count, .cells = summary->cells};
    map->width = tern_bin_width(count);
    map->bins = (count + map->width - 1) / map->width;
    map->cell = tern_min(SIDE / map->bins, 60);
    choose_shades(map);

    fputs("<h3>Who sent how much to whom</h3>\n<p>", page);
    if (map->width > 1)
        fprintf(page, "A row or column stands for %zu ranks. ", map->width);
    size_t side = map->bins * map->cell + MARGIN + 12;
    fprintf(page,
            "Point at a cell for its figures.</p>\n<svg id=\"heat-map\" role=\"img\" "
            "aria-label=\"Bytes from each rank to each rank\" width=\"%zu\" "
            "viewBox=\"-%d -%d %zu %zu\">\n",
            side, MARGIN, MARGIN - 12, side, side - 12);
    for (size_t from = 0; from < map->bins; from++)
        for (size_t to = 0; to < map->bins; to++)
            if (map->cells[from][to].messages)
                write_cell(page, map, from, to);
    write_axes(page, map);
    fputs("</svg>\n", page);
    write_legend(page, map);
}
